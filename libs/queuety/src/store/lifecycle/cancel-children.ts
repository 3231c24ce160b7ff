import { idsOf } from '../../core/collections.js';
import { roomFor, takeMembers } from '../groups/job-group-counts.js';
import { type Cascade, JOBS_PER_PIECE } from '../jobs/cascades.js';
import { lockJobs } from '../jobs/job-facts.js';
import { lockLimitsOfJobs } from '../limits/lock-free-jobs.js';
import { hasEnded } from '../schema/job-state.js';
import { stopChildren } from '../steps/families.js';
import type { Transaction } from '../transaction.js';
import { cancelled, endJobs } from './end-jobs.js';
import { revoking } from './revoking.js';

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
