import { idsOf } from '../../core/collections.js';
import { type Cascade, JOBS_PER_PIECE } from '../jobs/cascades.js';
import { cancelled, endJobs } from '../jobs/end-jobs.js';
import { lockJobs } from '../jobs/job-facts.js';
import { roomFor, takeMembers } from '../jobs/job-group-counts.js';
import { lockLimitsOfJobs } from '../jobs/lock-free-jobs.js';
import { revoking } from '../jobs/revoking.js';
import { hasEnded } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';
import { stopChildren } from './families.js';

/** Does one piece of the cascades of cancelled parents. Running children are told to stop. */
export async function cancelChildren(tx: Transaction, cascades: readonly Cascade[]): Promise<void> {
  if (cascades.length === 0) return;
  const ids: number[] = [];
  let room = JOBS_PER_PIECE;
  for (const cascade of cascades) {
    const members = await takeMembers(tx, cascade, room);
    room -= roomFor(members);
    ids.push(...idsOf(members));
  }
  const jobs = await lockJobs(tx, await lockLimitsOfJobs(tx, ids));
  // A child that has ended may have left children of its own running.
  await stopChildren(tx, idsOf(jobs.filter(({ state }) => hasEnded(state))));
  const unfinished = jobs.filter(({ state }) => !hasEnded(state));
  await endJobs(
    tx,
    revoking(
      tx,
      unfinished.map((job) => cancelled(job, 'Its parent was cancelled or deleted.')),
    ),
  );
}
