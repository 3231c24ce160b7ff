import { digestsOfKey, type JobKey, type JobLocator } from '../../core/job-keys.js';
import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { sql } from '../../db/sql.js';
import { vaultOf } from '../encryption/vault-of.js';
import { JOBS, KEYS } from '../schema/entities.js';
import type { Transaction } from '../transaction.js';

/** Returns, newest first, the stored jobs that have one of these keys as their unique or debounce key. */
export async function readKeyedIds(session: Session, keys: readonly JobKey[]): Promise<number[]> {
  const vault = vaultOf(session);
  vault.checkUnlocked();
  const rows = await selectEach<{ jobId: number }>(
    session,
    keys.flatMap(digestsOfKey).map((digest) => vault.hash(digest)),
    (slice) => sql`
      SELECT job_id FROM ${KEYS.by()}
      WHERE digest IN (${slice}) AND (SELECT id FROM ${JOBS} WHERE id = job_id) IS NOT NULL`,
  );
  return rows.map(({ jobId }) => jobId).toSorted((a, b) => b - a);
}

/** Returns an id as it is. A caller's transaction sees its own jobs, and also those that have committed since its snapshot. */
export async function locateJob(
  { session, readOutside }: Pick<Transaction, 'session' | 'readOutside'>,
  job: JobLocator,
): Promise<number | undefined> {
  if (typeof job === 'number') return job;
  const outside = (await readOutside?.((own) => readKeyedIds(own, [job]))) ?? [];
  return Math.max(0, ...outside, ...(await readKeyedIds(session, [job]))) || undefined;
}
