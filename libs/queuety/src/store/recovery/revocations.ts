import { distinct, idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { sql } from '../../db/sql.js';
import { findOwners } from '../jobs/find-owners.js';
import { lockJobs } from '../jobs/job-facts.js';
import { returnPermits, type Verdict } from '../limits/permits.js';
import { passOrders } from '../placing/orders.js';
import { type RevocationRow, REVOCATIONS } from '../schema/entities.js';
import { UndoState } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';
import { askForUndos } from '../undo/owed-undos.js';

/** Names one of a worker's claims, by its attempt's number or by its token. */
export const claimKey = (jobId: number, which: number): string => `${jobId}:${which}`;

export function readRevocations(session: Session, workerId: number): Promise<RevocationRow[]> {
  return session.all(sql`SELECT * FROM ${REVOCATIONS} WHERE worker_id = ${workerId}`);
}

/**
 * Frees the permits of the revoked attempts that have stopped, which are those for which `verdictOf` returns a
 * verdict. Each job then starts its undo, or passes its order key on.
 */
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
  const jobs = await lockJobs(tx, distinct(stopped.map(({ jobId }) => jobId)));
  const owing = jobs.filter(({ undoState }) => undoState === UndoState.Pending);
  const keeping = new Set(idsOf(owing));
  await passOrders(
    tx,
    stopped.flatMap(({ orderList, jobId }) =>
      orderList && !keeping.has(jobId) ? { digest: orderList, jobId } : [],
    ),
  );
  for (const { jobId, attempt } of stopped) {
    tx.session.defer(sql`
      DELETE FROM ${REVOCATIONS} WHERE worker_id = ${workerId} AND job_id = ${jobId} AND attempt = ${attempt}`);
  }
  // A job that was buried and retried can have two revoked runs, and the run that stops last asks for the undo.
  const stillRunning = await findOwners(tx.session, REVOCATIONS.by(), idsOf(owing));
  await askForUndos(
    tx,
    owing.filter(({ id }) => !stillRunning.has(id)),
  );
}
