import { performance } from 'node:perf_hooks';
import { distinct } from '../core/collections.js';
import { isOccupying } from '../core/demand.js';
import { completeAndClaim } from '../store/claim/complete-and-claim.js';
import { completeApart } from '../store/claim/complete-apart.js';
import { type Poll, SERVER_STATE, type ServerState } from '../store/claim/poll.js';
import { inScope } from '../store/claim/scope.js';
import { settleAndAdmit } from '../store/claim/settle-and-admit.js';
import {
  type Completion,
  hasNoEffects,
  isCompletion,
  type Reports,
  type Settlement,
  standsAlone,
} from '../store/claim/settle.js';
import { mayBury } from '../store/jobs/end-attempts.js';
import { hasOrderKey } from '../store/jobs/stored-options.js';
import type { QueueOrder } from '../store/limits/candidates.js';
import { permitsOf } from '../store/limits/permits.js';
import { type Fronts, openLimitStatements, readFronts } from '../store/limits/read-wait-lists.js';
import type { LimitRow } from '../store/schema/entities.js';
import type { Room } from './capacity.js';
import type { RoundParts, RoundResult, RoundTerms } from './round-terms.js';
import { NO_REPORTS } from './send-apart.js';
import { type Fetched, NO_ROOM, type Settle, takeJobs } from './take-jobs.js';

/** Larger results would make a claim's request too large to arrive in one piece. */
const RESULT_BYTES_PER_CLAIM = 400_000;

/** So many are worth a commit of their own, on a second connection, so that the server can use two cores. */
const MANY_COMPLETIONS = 300;

const NO_FRONTS: Fronts = { jobs: [], opened: [], isCrowded: false };

const NOTHING_FETCHED: Fetched = {
  jobs: [],
  fronts: NO_FRONTS,
  order: { queues: [], isStrict: true },
  now: 0,
};

/** A worker stores what has ended and claims the next jobs. For jobs without limits it is one round trip. */
export class Round {
  private hasPromoted = false;

  constructor(
    private readonly parts: RoundParts,
    private readonly terms: RoundTerms,
    /** Each part is taken off when it has been stored. */
    private readonly unsent: Reports,
  ) {}

  async run(): Promise<RoundResult> {
    const { parts, terms, unsent } = this;
    // A failure, a hand-back or a freed dependent changes what should be claimed next.
    if (unsent.progress.size > 0 || !unsent.settlements.every(isCompletion)) await this.settle();
    const apart = this.takeManyCompletions();
    const storing = apart.length > 0 ? completeApart(parts.runtime.store, apart) : [];
    let result: RoundResult;
    try {
      // Orders are passed on first, so that this claim can take their next jobs. Those stored apart are too many for it.
      if (unsent.settlements.some(({ job }) => hasOrderKey(job))) await this.settle();
      const room = parts.executor.room(terms.mayClaim);
      const { isOutdated, ...fetched } = await this.fetch(room);
      result = await takeJobs(parts, terms, fetched, isOutdated ? NO_ROOM : room, this.settle);
    } finally {
      const unstored = await storing;
      if (unstored.length > 0) unsent.settlements = [...unstored, ...unsent.settlements];
    }
    await this.settle();
    // Those completions may have made jobs ready.
    return { ...result, progressed: result.progressed || this.hasPromoted || apart.length > 0 };
  }

  private takeManyCompletions(): Completion[] {
    const { unsent } = this;
    if (unsent.settlements.length < MANY_COMPLETIONS) return [];
    const many = withinOneRequest(unsent.settlements.filter(isCompletion).filter(standsAlone));
    if (many.length < MANY_COMPLETIONS) return [];
    const taken = new Set<Settlement>(many);
    unsent.settlements = unsent.settlements.filter((each) => !taken.has(each));
    return many;
  }

  private readonly settle: Settle = async (request) => {
    const { unsent, terms } = this;
    const { runtime, hooks } = this.parts;
    if (!request && unsent.settlements.length + unsent.progress.size + unsent.starts.length === 0)
      return undefined;
    const admission = await settleAndAdmit(runtime.store, hooks.ownerFor(terms.workerId), unsent, request);
    if (unsent.settlements.some(({ outcome }) => mayBury(outcome))) hooks.expect();
    Object.assign(unsent, NO_REPORTS);
    return admission;
  };

  /**
   * Completes the plain jobs, claims or leases ready ones, and reads the held ones that may move. They are outdated if
   * a pause or a rate has come since the worker last read those.
   */
  private async fetch(room: Room): Promise<Fetched & { isOutdated?: boolean }> {
    const { runtime, executor, planner, poller } = this.parts;
    const { terms, unsent } = this;
    const { paused } = poller.controls;
    const completions = withinOneRequest(unsent.settlements.filter(isCompletion).filter(hasNoEffects));
    const freed = room.wanted > 0 ? limitsFreedBy(unsent.settlements) : [];
    const opensLimits = (room.wanted > 0 || terms.isSorting) && (poller.isLimitOpen || freed.length > 0);
    const wanted = room.wanted > 0 || terms.isSorting ? room.wanted + terms.extra : 0;
    const reads =
      wanted > 0 ? poller.queues.nextReads(wanted, paused, performance.now(), poller.afterId) : [];
    const poll = terms.shouldPoll ? poller.prepare(terms) : undefined;
    const scope = inScope(terms.scope, paused);
    if (completions.length + reads.length === 0 && !poll && !opensLimits) return NOTHING_FETCHED;

    // Lease instead of claiming when a held job or a suspect may have priority, or when the worker has a cost cap,
    // because the claim's SQL cannot check any of those.
    const leasesAll =
      poller.isLimitOpen || terms.extra > 0 || room.costUnits !== Infinity || executor.suspects.isClearing;
    const began = performance.now();
    const { jobs, allCompleted, eviction, lookups } = await completeAndClaim(runtime.store, {
      fence: terms,
      completions,
      reads,
      handlers: terms.scope.handlers,
      maxAttempts: planner.attemptsByHandler,
      plain: leasesAll
        ? undefined
        : { ...planner.plainJobs(poller.controls), needSpareAttempt: room.ahead > 0 },
      lookups: [
        poll?.statement ?? SERVER_STATE,
        ...(opensLimits ? openLimitStatements(scope, wanted, freed) : []),
      ],
    });
    const ended = performance.now();
    poller.noteRoundTrip(ended - began);
    poller.queues.advance(reads, jobs, ended - began, ended);
    if (allCompleted && completions.length > 0) {
      const stored = new Set<Settlement>(completions);
      unsent.settlements = unsent.settlements.filter((each) => !stored.has(each));
    }
    if (eviction) throw eviction;

    const [[state], ...limits] = lookups as [[ServerState], ...LimitRow[][]];
    const { now } = state;
    const queues = distinct([...reads, ...jobs].map(({ queue }) => queue));
    if (!(await poller.takeState(state))) {
      poller.timing.pollNow();
      return { jobs, fronts: NO_FRONTS, order: { queues, isStrict: true }, now, isOutdated: true };
    }
    if (poll) this.hasPromoted = await poller.take(state as Poll, poll.search);
    if (opensLimits && limits[0]!.length === 0 && poller.isLimitOpen) poller.noteNextWake(Infinity);
    const request = { limits, freed, scope, wanted, now, jobsPerList: poller.jobsPerList };
    const fronts = limits.some(({ length }) => length > 0)
      ? await runtime.store.read((session) => readFronts(session, request))
      : NO_FRONTS;
    if (fronts.jobs.length > 0) poller.jobsPerList = Math.max(fronts.jobs.length / fronts.opened.length, 1);
    return { jobs, fronts, order: this.orderOf(queues, fronts), now };
  }

  /** Queues that have only held jobs go first in every other round, so that neither kind starves the other. */
  private orderOf(read: string[], fronts: Fronts): QueueOrder {
    const { queues } = this.terms.scope;
    if (queues) return { queues, isStrict: true };
    const held = fronts.jobs.map(({ queue }) => queue);
    return {
      queues: distinct(this.terms.claim % 2 ? [...read, ...held] : [...held, ...read]),
      isStrict: false,
    };
  }
}

function withinOneRequest(completions: readonly Completion[]): Completion[] {
  let bytes = 0;
  return completions.filter(({ outcome }) => (bytes += outcome.result?.length ?? 0) < RESULT_BYTES_PER_CLAIM);
}

/** Returns a limit for each permit that gives room back when its job completes. */
function limitsFreedBy(completions: readonly Settlement[]): string[] {
  const permits = permitsOf(completions.map(({ job }) => job));
  return permits.filter(isOccupying).map(({ limitKey }) => limitKey);
}
