import { sql } from '../../db/sql.js';
import { lockLimits } from '../limits/limit-rows.js';
import { permitsOf } from '../limits/permits.js';
import { type JobRow, JOBS, REVOCATIONS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';

/** For a transaction that takes a worker's jobs back. It comes before the locks on the worker's row and on those jobs. */
export async function lockLimitsOfWorker(tx: Transaction, workerId: number): Promise<void> {
  const runs = await tx.session.all<Pick<JobRow, 'permits'>>(sql`
    SELECT permits FROM ${JOBS.by('state')} WHERE state = ${State.Processing} AND worker_id = ${workerId}
    UNION ALL SELECT permits FROM ${REVOCATIONS} WHERE worker_id = ${workerId}`);
  await lockLimits(
    tx,
    permitsOf(runs).map(({ limitKey }) => limitKey),
  );
}
