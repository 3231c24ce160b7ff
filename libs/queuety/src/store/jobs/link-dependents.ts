import { distinct, idsOf, indexBy } from '../../core/collections.js';
import { updateRows } from '../rows.js';
import { JOBS } from '../schema/entities.js';
import { State, WAITS_FOR_JOB } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';
import { endJobs, orphaned } from './end-jobs.js';
import { type LightFacts, lockJobs } from './job-facts.js';
import { unblock } from './unblock.js';

/**
 * Decides the fate of jobs with a prerequisite. Under the prerequisite's lock, either it has ended and we see
 * that, or it ends later and sees `hasDependents`: no order of commits strands a dependent.
 */
export async function linkDependents(tx: Transaction, jobs: readonly LightFacts[]): Promise<void> {
  if (jobs.length === 0) return;
  const prerequisites = indexBy(
    await lockJobs(tx, distinct(jobs.map((job) => job.afterId!))),
    ({ id }) => id,
  );
  const stateBefore = (job: LightFacts): State | undefined => prerequisites.get(job.afterId!)?.state;
  const isDoomed = (job: LightFacts): boolean => (stateBefore(job) ?? State.Cancelled) === State.Cancelled;
  const isFree = (job: LightFacts): boolean => stateBefore(job) === State.Completed;

  const blocked = jobs.filter((job) => !isFree(job) && !isDoomed(job));
  const awaited = distinct(blocked.map((job) => prerequisites.get(job.afterId!)!));
  updateRows(tx.session, JOBS, awaited, { hasDependents: 1 });
  updateRows(tx.session, JOBS, blocked, {
    state: State.Blocked,
    waitList: WAITS_FOR_JOB,
    waitOrder: (job) => job.afterId,
  });
  await unblock(tx, jobs.filter(isFree));

  // Read again, because a doomed job may have gained a dependent just above.
  const doomed = await lockJobs(tx, idsOf(jobs.filter(isDoomed)));
  await endJobs(
    tx,
    doomed.map((job) => orphaned(job, prerequisites.has(job.afterId!) ? 'cancelled' : 'deleted')),
  );
}
