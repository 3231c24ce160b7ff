import { idsOf } from '../../core/collections.js';
import { JOB_GROUPS } from '../schema/entities.js';
import { isPending } from '../schema/job-state.js';
import { sql } from '../sql.js';
import type { Transaction } from '../transaction.js';
import { type Cascade, JOBS_PER_PIECE } from './cascades.js';
import { type JobFacts, lockJobs } from './job-facts.js';
import { roomFor, takeMembers } from './job-group-counts.js';
import { lockLimitsOfJobs } from './lock-free-jobs.js';

/**
 * Whether the job of the row is in a stopped batch. A large one is cancelled in pieces, so a claim may meet its members.
 * It must start none of them, except one that was retried by hand.
 */
export const IS_STOPPED = sql`
  CASE WHEN job_group_id IS NOT NULL AND manual_retry = 0 THEN (SELECT stopped FROM ${JOB_GROUPS} WHERE id = job_group_id) END`;

/**
 * Locks and returns the pending jobs among the next members of stopped batches, and stores the cascades that have more.
 * One pass over the members is enough: one that is running now is cancelled if it ever comes back.
 */
export async function lockUnstarted(tx: Transaction, cascades: readonly Cascade[]): Promise<JobFacts[]> {
  const jobs: JobFacts[] = [];
  let room = JOBS_PER_PIECE;
  for (const cascade of cascades) {
    const members = await takeMembers(tx, cascade, room);
    room -= roomFor(members);
    const pending = idsOf(members.filter(({ state }) => isPending(state)));
    const locked = await lockJobs(tx, await lockLimitsOfJobs(tx, pending));
    jobs.push(...locked.filter((job) => isPending(job.state) && !isRetriedSince(job, cascade)));
  }
  return jobs;
}

/** A job that was retried by hand after the stop is wanted. A retry sets `availableAt`. */
function isRetriedSince(job: JobFacts, { beganAt = Infinity }: Cascade): boolean {
  return job.manualRetry > 0 && job.availableAt > beganAt;
}
