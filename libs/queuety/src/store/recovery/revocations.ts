import type { Session } from '../../db/driver.js';
import { sql } from '../../db/sql.js';
import { returnPermits, type Verdict } from '../limits/permits.js';
import { passOrders } from '../placing/orders.js';
import { type RevocationRow, REVOCATIONS } from '../schema/entities.js';
import type { Transaction } from '../transaction.js';

/** Names one of a worker's claims, by its attempt's number or by its token. */
export const claimKey = (jobId: number, which: number): string => `${jobId}:${which}`;

export function readRevocations(session: Session, workerId: number): Promise<RevocationRow[]> {
  return session.all(sql`SELECT * FROM ${REVOCATIONS} WHERE worker_id = ${workerId}`);
}

/** Frees the permits and orders of the revoked attempts that have stopped: those for which there is a verdict. */
export async function closeRevocations(
  tx: Transaction,
  workerId: number,
  verdictOf: (revocation: RevocationRow) => Verdict | undefined,
): Promise<void> {
  const stopped = (await readRevocations(tx.session, workerId)).flatMap((revocation) => {
    const verdict = verdictOf(revocation);
    // A handler that was told to stop has neither failed nor given its attempt back, however it ended.
    return verdict ? { ...revocation, verdict: verdict === 'unstarted' ? verdict : ('ran' as const) } : [];
  });
  await returnPermits(tx, stopped);
  await passOrders(
    tx,
    stopped.flatMap(({ orderList, jobId }) => (orderList ? { digest: orderList, jobId } : [])),
  );
  for (const { jobId, attempt } of stopped) {
    tx.session.defer(sql`
      DELETE FROM ${REVOCATIONS} WHERE worker_id = ${workerId} AND job_id = ${jobId} AND attempt = ${attempt}`);
  }
}
