import { inQueueOrder } from '../../store/limits/candidates.js';
import type { PlannedJob } from '../call/job-plan.js';
import type { ClaimTerms, Taken } from './claim-jobs.js';
import { addFirstPayloads, withPayloads } from './load-payloads.js';
import type { Parts } from './parts.js';

/** Plans the first of the jobs: as many as the worker has memory and patience for. This runs user code, outside any transaction. */
export async function planJobs(
  { runtime, planner, poller, keyGuard }: Parts,
  { fence, room }: ClaimTerms,
  { jobs, fronts, order }: Taken,
): Promise<PlannedJob[]> {
  // A held job whose turn it is keeps all others back, so it must be among the first.
  const loaded = await withPayloads(
    runtime,
    [...fronts.jobs, ...inQueueOrder(jobs, order)],
    room.payloadBytes,
  );
  await addFirstPayloads(runtime, loaded);
  return keyGuard.each(loaded, fence, {
    run: (job) => ({ job, plan: planner.plan(job, poller.controls) }),
    isDeadly: (job) => planner.isDeadly(job),
    giveUp: (job) => ({ job, plan: planner.planBurial(job) }),
  });
}
