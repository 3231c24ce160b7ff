import { distinct } from '../../core/collections.js';
import { poolOf } from '../../core/concurrency.js';
import type { AdmissionRequest, Offer } from '../../store/claim/admit.js';
import type { Scope } from '../../store/jobs/scope.js';
import type { Capacity } from '../../store/limits/candidates.js';
import { isMutex } from '../../store/limits/wait-list.js';
import { State } from '../../store/schema/job-state.js';
import type { PlannedJob } from '../call/job-plan.js';
import type { Room } from '../run/capacity.js';
import type { ClaimTerms, Taken } from './claim-jobs.js';
import { LookBack } from './look-back.js';
import { offersOf } from './offers.js';
import type { Parts } from './parts.js';

/** Puts together what a worker asks of the limits: which jobs it offers, and how much room it has for them. */
export class Admissions {
  /** The last request has left out jobs, because an earlier job is still ready and must go first. */
  isEarlierReady = false;
  private readonly lookBack: LookBack;

  constructor(private readonly parts: Parts) {
    this.lookBack = new LookBack(parts.runtime.store);
  }

  /** Returns nothing if every job has been claimed already. `scope` is all that the worker serves. */
  async request(
    terms: ClaimTerms,
    scope: Scope,
    taken: Taken,
    planned: readonly PlannedJob[],
  ): Promise<AdmissionRequest | undefined> {
    const { runtime, executor, planner, poller } = this.parts;
    const { jobs, fronts, order } = taken;
    const leased = jobs.filter(({ state }) => state === State.Ready);
    this.isEarlierReady = false;
    if (leased.length + fronts.jobs.length + fronts.opened.length === 0) return undefined;
    const offers = offersOf(executor.isolated.offerable(planned), planner);
    // The worker has made room for a suspect, so no other job may take that room first.
    const suspects = executor.suspects.isClearing(runtime.name)
      ? offers.filter((offer) => offer.mustRunAlone)
      : [];
    return {
      fence: terms.fence,
      candidates: await this.inMutexOrder(terms, suspects.length > 0 ? suspects : offers),
      leased,
      opened: fronts.opened,
      isCrowded: fronts.isCrowded,
      scope,
      paused: poller.controls.paused,
      capacity: roomBeside(terms.room, planned, executor.suspects.isClear(runtime.name)),
      order,
      spare: { jobs: Math.max(terms.room.allowance - planned.length, 0), bytes: terms.room.payloadBytes },
    };
  }

  /** Jobs under a concurrency limit of 1 start by age, also when two workers have leased them at the same moment. */
  private async inMutexOrder({ fence, scope }: ClaimTerms, offers: Offer[]): Promise<Offer[]> {
    const { planner, poller } = this.parts;
    const jobs = offers.filter(({ waitList, demands }) => waitList === null && demands.some(isMutex));
    if (jobs.length === 0) return offers;
    const limitedHandlers = distinct([
      ...planner.handlers('limited', poller.controls),
      ...jobs.map(({ handler }) => handler),
    ]);
    const search = { jobs, handlers: scope.handlers, limitedHandlers, workerId: fence.workerId };
    this.isEarlierReady = await this.lookBack.isEarlierReady(search);
    if (!this.isEarlierReady) return offers;
    poller.queues.rewind();
    return offers.filter((offer) => !jobs.includes(offer));
  }
}

/** What is left for leased and held jobs, once the jobs that are claimed already have their slots. */
function roomBeside(
  { pools, costUnits, isIdle }: Room,
  planned: readonly PlannedJob[],
  isClear: boolean,
): Capacity {
  const left = new Map([...pools].map(([name, room]) => [name, { ...room }]));
  const claimed = planned.filter(({ job }) => job.state === State.Processing);
  for (const { job } of claimed) {
    const pool = poolOf(left, job.queue);
    if (pool.freeSlots-- <= 0) pool.ahead--;
  }
  return { pools: left, costUnits, isIdle, mayRunAlone: isClear && claimed.length === 0 };
}
