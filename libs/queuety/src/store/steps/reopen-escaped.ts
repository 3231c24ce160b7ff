import { selectEach } from '../../db/rows.js';
import { sql } from '../../db/sql.js';
import { type StepRow, STEPS } from '../schema/entities.js';
import type { Transaction } from '../transaction.js';

/** For locked jobs that are retried by hand: the steps whose errors have buried them are to run again. */
export async function reopenEscaped({ session }: Transaction, jobIds: readonly number[]): Promise<void> {
  const steps = await selectEach<Pick<StepRow, 'jobId' | 'name'>>(
    session,
    jobIds,
    (slice) => sql`SELECT job_id, name FROM ${STEPS.by()} WHERE job_id IN (${slice}) AND status = 'escaped'`,
  );
  for (const { jobId, name } of steps)
    session.defer(
      sql`UPDATE ${STEPS.by()} SET status = 'failed', outcome = NULL WHERE job_id = ${jobId} AND name = ${name}`,
    );
}
