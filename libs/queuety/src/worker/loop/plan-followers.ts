import { indexBy } from '../../core/collections.js';
import type { CallRequest } from '../../store/claim/followers.js';
import { grantOwnPermits, isCoveredBy, type Wish } from '../../store/claim/follower-permits.js';
import type { Admission } from '../../store/claim/admit.js';
import { asClaimed, type Fence, type FetchedJob } from '../../store/jobs/fetched-job.js';
import { isUnderWay } from '../../store/jobs/under-way.js';
import { bulkListOf } from '../../store/schema/stored-bulk.js';
import type { Claim, PlannedJob } from '../call/job-plan.js';
import { MIB } from '../run/capacity.js';
import { addFirstPayloads, withPayloads } from './load-payloads.js';
import type { Parts } from './parts.js';

/** The most that the payloads of one call take together. A larger job gets a call to itself. */
const BYTES_PER_CALL = 16 * MIB;

/** What the job asks of its list if it is admitted. Even a leader that runs alone must make way for the list's next leader. */
export function callRequestOf(
  { job, plan }: PlannedJob,
  mustRunAlone: boolean,
  maxAttempts: number | undefined,
): CallRequest | undefined {
  const list = bulkListOf(job);
  if (!list) return undefined;
  // After a deploy has removed `bulk`, the jobs that were stored with it run one by one.
  const { size = 1 } = plan.definition.config.bulk ?? {};
  const count = plan.action.kind === 'run' && !mustRunAlone ? size - 1 : 0;
  return { list, count, bytes: BYTES_PER_CALL - job.payloadLength, maxAttempts };
}

/** Plans the jobs that were claimed with the admitted leaders, and adds them to their leaders' plans. */
export async function planFollowers(
  parts: Parts,
  fence: Fence,
  planned: readonly PlannedJob[],
  { admitted, now }: Admission,
): Promise<void> {
  const calls = admitted.filter(({ followers }) => followers?.length);
  if (calls.length === 0) return;
  const { runtime, planner, poller } = parts;
  const jobs = calls.flatMap(({ followers }) => followers!);
  await withPayloads(runtime, jobs, Infinity);
  await addFirstPayloads(runtime, jobs);
  const claimOf = (job: FetchedJob): Claim => ({
    plan: runtime.enter(() => planner.plan(job, poller.controls), { id: job.id, handler: job.handler }),
    job: asClaimed(job, fence),
    waitMs: Math.max(0, now - job.dueAt),
  });
  const plans = indexBy(planned, ({ job }) => job.id);
  const leaders = calls.map(({ id, followers }) => {
    const leader = plans.get(id)!;
    leader.plan.followers = followers!.map(claimOf);
    return leader;
  });
  await addOwnPermits(parts, fence, leaders);
}

/** No job starts without its permits. So a follower that needs one which its leader lacks gets that too, or goes back. */
async function addOwnPermits(
  { runtime }: Parts,
  fence: Fence,
  leaders: readonly PlannedJob[],
): Promise<void> {
  const wishes: (Wish & Claim)[] = [];
  for (const leader of leaders) {
    for (const claim of leader.plan.followers!) {
      const { job, plan } = claim;
      if (plan.demands.length === 0) continue;
      plan.demands = plan.demands.filter(
        (own) => !leader.plan.demands.some((held) => isCoveredBy(held, own)),
      );
      if (plan.demands.length === 0) continue;
      const isReplaceable = plan.options.debounced === true && !isUnderWay(job);
      wishes.push({ ...claim, leaderId: leader.job.id, demands: plan.demands, isReplaceable });
    }
  }
  if (wishes.length === 0) return;
  const granted = await runtime.store.transact((tx) => grantOwnPermits(tx, wishes, fence));
  for (const { job, plan } of wishes) {
    const permits = granted.get(job.id);
    if (permits === undefined) plan.action = { kind: 'divert', outcome: { kind: 'unstarted' } };
    else job.permits = permits;
  }
}
