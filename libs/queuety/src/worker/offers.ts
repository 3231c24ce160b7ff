import { distinct } from '../core/collections.js';
import type { WorkerScope } from '../store/claim/scope.js';
import { isUnderWay } from '../store/jobs/under-way.js';
import type { Offer } from '../store/limits/admit.js';
import { turnDemand, turnListOf } from '../store/limits/turns.js';
import { isMutex } from '../store/limits/wait-list.js';
import { State } from '../store/schema/job-state.js';
import type { PlannedJob } from './plan-jobs.js';
import type { RoundParts } from './round-terms.js';
import { mustRunAlone } from './suspects.js';

/** The number of the attempt that the job is claimed for. */
const attemptOf = ({ job }: PlannedJob): number =>
  job.state === State.Processing ? job.attempts : job.attempts + 1;

const isLastAttempt = (each: PlannedJob): boolean =>
  attemptOf(each) >= each.plan.maxAttempts || each.job.lastChance === 1;

/** A crash costs a waiting job an attempt, and while it waits it sees no new payload or tripped throttle. */
export function mayWait(each: PlannedJob): boolean {
  const { job, plan } = each;
  return (
    !isLastAttempt(each) &&
    job.losses === 0 &&
    !plan.options.debounced &&
    !plan.isolate &&
    plan.demands.every(({ charge }) => charge !== 'failure' && charge !== 'attempt')
  );
}

function offerOf(each: PlannedJob): Offer {
  const { job, plan } = each;
  return {
    id: job.id,
    queue: job.queue,
    handler: job.handler,
    rank: job.rank,
    waitList: job.waitList,
    uniqueKey: job.uniqueKey,
    dueAt: job.dueAt,
    attempts: plan.attempts ?? attemptOf(each),
    maxAttempts: plan.maxAttempts,
    demands: plan.demands,
    fairKey: plan.fairKey,
    isUnsorted: plan.options.fairKey === null && job.waitList === turnListOf(job, null),
    costUnits: plan.costUnits,
    isReplaceable: plan.options.debounced === true && !isUnderWay(job),
    mayWait: mayWait(each),
    mustRunAlone: !plan.diversion && mustRunAlone({ job, isLastAttempt: isLastAttempt(each) }),
    permits: job.permits,
  };
}

/** In a queue where fair keys are waiting, the jobs without one take their turn as one more key. */
function addUnkeyedTurns(planned: readonly PlannedJob[]): void {
  const fairQueues = new Set(
    planned.filter(({ plan }) => plan.fairKey !== undefined).map(({ job }) => job.queue),
  );
  if (fairQueues.size === 0) return;
  for (const { job, plan } of planned) {
    if (plan.fairKey !== undefined || job.state === State.Processing || !fairQueues.has(job.queue)) continue;
    plan.fairKey = '';
    plan.demands = [...plan.demands, turnDemand(job.queue)];
  }
}

/** Returns the leased and held jobs that the limits are to decide on now. The others are given back. */
export async function chooseOffers(
  { executor, planner, poller, lookBack }: RoundParts,
  planned: readonly PlannedJob[],
  { workerId, scope }: WorkerScope,
): Promise<{ offers: Offer[]; isEarlierReady: boolean }> {
  addUnkeyedTurns(planned);
  const all = executor.isolated.offerable(planned).map(offerOf);
  // The worker has made room for a suspect, so no other job may take that room first.
  const suspects = executor.suspects.isClearing ? all.filter((offer) => offer.mustRunAlone) : [];
  const offers = suspects.length > 0 ? suspects : all;
  const ordered = offers.filter(({ waitList, demands }) => waitList === null && demands.some(isMutex));
  const isEarlierReady =
    ordered.length > 0 &&
    (await lookBack.isEarlierReady({
      jobs: ordered,
      handlers: scope.handlers,
      limitedHandlers: distinct([
        ...planner.limitedHandlers(poller.controls),
        ...ordered.map(({ handler }) => handler),
      ]),
      workerId,
    }));
  return {
    offers: isEarlierReady ? offers.filter((offer) => !ordered.includes(offer)) : offers,
    isEarlierReady,
  };
}
