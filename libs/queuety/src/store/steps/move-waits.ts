import { JobStatusException } from '../../core/exceptions.js';
import { sql } from '../../db/sql.js';
import type { JobFacts } from '../jobs/job-facts.js';
import { parseAwaits } from '../jobs/suspensions.js';
import { STEPS } from '../schema/entities.js';
import { WAITS_FOR_STEP } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';

/**
 * Gives a locked, suspended job's next wait a new end, and no wait ends earlier than that. The later waits stay: if a
 * job sleeps for an hour beside an approval with three days to go, ending the sleep does not time the approval out.
 */
export function moveWaits({ session }: Transaction, job: JobFacts, dueAt: number): void {
  const hasDueTime = job.waitList !== WAITS_FOR_STEP;
  if (!hasDueTime && parseAwaits(job.awaits).events.length === 0) {
    throw new JobStatusException(
      `Job ${job.id} waits for its children, and goes on when they have ended. Reschedule or cancel the children instead.`,
    );
  }
  const isNext = hasDueTime
    ? sql`due_at <= ${Math.max(job.availableAt, dueAt)}`
    : sql`kind = 'waitFor' AND due_at IS NULL`;
  session.defer(sql`
    UPDATE ${STEPS.by()} SET due_at = ${dueAt} WHERE job_id = ${job.id} AND status = 'waiting' AND ${isNext}`);
}
