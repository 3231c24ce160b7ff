import { performance } from 'node:perf_hooks';
import { idsOf } from '../core/collections.js';
import type { WorkerScope } from '../store/claim/scope.js';
import { checkClaims, returnUnknownClaims } from '../store/claim/unknown-claims.js';
import type { AfterCommit, ReadyJob } from '../store/transaction.js';
import type { Executor } from './executor.js';
import type { HookRunner } from './hook-runner.js';
import { LookBack } from './look-back.js';
import { JobPlanning } from './plan-jobs.js';
import { Planner } from './planner.js';
import { Poller } from './poller.js';
import type { RoundParts, RoundResult } from './round-terms.js';
import { Round } from './round.js';
import type { Runtime } from './runtime.js';
import { mayBlameOneReport, NO_REPORTS, sendApart } from './send-apart.js';

export interface Step {
  started: number;
  /** Going on at once is worthwhile. */
  progressed: boolean;
  /** It began with a poll, and that showed nothing to claim. */
  sawNothing: boolean;
  /** It had something to ask of the database. */
  hasAsked: boolean;
}

type Standing = Pick<ReadyJob, 'queue' | 'rank'>;

const MOST_EXTRA_JOBS = 2000;
const CHECK_CLAIMS_MS = 5000;

/** Moves work between the database and the executor, a step at a time. */
export class Claimer {
  private readonly planner: Planner;
  private readonly poller: Poller;
  private readonly parts: RoundParts;
  private lastClaim = 0;
  private extra = 0;
  private hasRoom = true;
  private isSorting = false;
  private isNarrowed = false;
  /** What the last failure has left open: whether its transaction committed, and whether one report caused it. */
  private doubt: 'none' | 'claims' | 'reports' = 'none';
  private checkedClaimsAt: number;
  /** The most pressing job heard of since the last round began. */
  private foremost: Standing | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly executor: Executor,
    private readonly hooks: HookRunner,
    private readonly queues: readonly string[] | null,
  ) {
    this.planner = new Planner(runtime.registry, runtime.settings, runtime.log);
    this.poller = new Poller(runtime, hooks, queues, () => executor.slots.handBackWaiting());
    executor.serverNow = () => this.poller.serverNow;
    const { planner, poller } = this;
    const jobPlanning = new JobPlanning(runtime, planner);
    this.parts = {
      runtime,
      executor,
      hooks,
      planner,
      jobPlanning,
      poller,
      lookBack: new LookBack(runtime.store),
    };
    this.checkedClaimsAt = runtime.clock.now();
  }

  /** Whether the database knows all that this worker does. */
  get isSettled(): boolean {
    return this.executor.isIdle && this.doubt === 'none';
  }

  get msUntilNextStep(): number {
    return Math.min(this.poller.msUntilDue(this.hasRoom), 1000);
  }

  pollNow(): void {
    this.poller.pollFullyNow();
  }

  /** Takes in what this process has committed, which saves waiting for the next poll. Returns whether it matters. */
  hear(
    { ready, shouldPoll, hasOpenedTurns }: AfterCommit,
    handlers: Pick<ReadonlySet<string>, 'has'>,
  ): boolean {
    const next = this.executor.slots.waiting.at(-1)?.job;
    let matters = shouldPoll;
    if (shouldPoll) this.poller.timing.pollNow();
    if (hasOpenedTurns) this.poller.noteNextWake(0, false);
    for (const job of ready) {
      if (this.positionOf(job) < 0 || !handlers.has(job.handler)) continue;
      this.poller.queues.notice(job);
      matters = true;
      if (!this.foremost || this.precedes(job, this.foremost)) this.foremost = job;
      if (next && this.precedes(job, next)) this.executor.slots.handBackWaiting();
    }
    return matters;
  }

  async step(enrolled: WorkerScope, mayClaim: () => boolean): Promise<Step> {
    const { executor, hooks, poller } = this;
    await this.clearDoubts(enrolled.workerId);
    await executor.throttles.store();
    const worker = this.scopeNow(enrolled);

    this.hasRoom = executor.room(mayClaim()).wanted > 0;
    this.isSorting &&= mayClaim();
    const hasRound = (): boolean =>
      !executor.outbox.isEmpty || ((this.hasRoom || this.isSorting) && poller.seesWork);
    const isPollDue = mayClaim() && poller.isDue(this.hasRoom);
    const sharesTrip =
      isPollDue && this.hasRoom && poller.seesWork && poller.canShareTrip && !this.queues?.[1];
    const step = { started: 0, progressed: false, sawNothing: false, hasAsked: isPollDue || hasRound() };
    if (isPollDue && !sharesTrip) {
      step.progressed = await poller.poll(worker);
      step.sawNothing = !poller.seesWork && !step.progressed;
    }
    if (hasRound()) {
      const { started, progressed } = await this.round(worker, mayClaim, sharesTrip);
      step.started = started;
      step.progressed ||= progressed;
    }
    if (hooks.needsTurn) await hooks.takeTurn(worker.workerId, !mayClaim(), () => idsOf(executor.holding));
    poller.timing.noteRound(step.progressed, poller.seesWork);
    return step;
  }

  /** While every child is busy, isolated jobs are left out. Cursors pass them meanwhile. */
  private scopeNow(enrolled: WorkerScope): WorkerScope {
    const { isolated } = this.executor;
    if (this.isNarrowed && !isolated.isFull) {
      this.poller.queues.rewind();
      this.poller.pollFullyNow();
    }
    this.isNarrowed = isolated.isFull;
    return isolated.narrow(enrolled);
  }

  private async round(worker: WorkerScope, mayClaim: () => boolean, shouldPoll: boolean) {
    const { executor, poller } = this;
    const { extra, isSorting } = this;
    const terms = { ...worker, claim: ++this.lastClaim, mayClaim: mayClaim(), extra, isSorting, shouldPoll };
    const began = performance.now();
    const { freeSlots } = executor.slots;
    this.foremost = undefined;
    let result: RoundResult;
    try {
      result = await executor.outbox.sendWith((unsent) => new Round(this.parts, terms, unsent).run());
    } catch (error) {
      this.doubt = mayBlameOneReport(error) ? 'reports' : 'claims';
      poller.queues.rewind();
      poller.timing.pollNow();
      throw error;
    }
    executor.noteRound(performance.now() - began, result.turnedAway);
    // While hardly any job gets past its limits, ever more are leased, to reach those that do.
    const growth = result.claims.length * 4 < result.turnedAway ? 3 : 1;
    this.isSorting = result.sorted > 0;
    if (this.hasRoom || isSorting) this.extra = Math.min(result.turnedAway * growth, MOST_EXTRA_JOBS);
    const kept = mayClaim() && executor.throttles.isEmpty ? this.countInOrder(result, freeSlots) : 0;
    for (const { job } of result.claims.splice(kept)) executor.handBack(job);
    return { started: executor.start(result.claims), progressed: result.progressed };
  }

  /** Jobs that were claimed ahead must not pass one that arrived, or was handed back, during their claim. */
  private countInOrder({ claims }: RoundResult, freeSlots: number): number {
    const { foremost, executor } = this;
    const isOvertaken =
      claims.length > freeSlots &&
      ((foremost && this.precedes(foremost, claims.at(-1)!.job)) || executor.hasHandedBack);
    return isOvertaken ? freeSlots : claims.length;
  }

  /** Runs between rounds, when what the worker holds is known exactly. */
  private async clearDoubts(workerId: number): Promise<void> {
    const { runtime, executor, hooks } = this;
    if (this.doubt === 'reports') {
      await executor.outbox.sendWith(async (unsent) => {
        await sendApart(runtime, hooks.ownerFor(workerId), unsent);
        Object.assign(unsent, NO_REPORTS);
      });
      hooks.expect();
      this.doubt = 'claims';
    }
    const now = runtime.clock.now();
    // The clock may have gone either way.
    if (this.doubt === 'none' && Math.abs(now - this.checkedClaimsAt) < CHECK_CLAIMS_MS) return;
    const held = executor.holding;
    const { hasUnknown, hasHooks } = await checkClaims(runtime.store, workerId, held);
    // A commit that was cut off may still be under way, and only the transaction waits for that.
    if (hasUnknown || this.doubt === 'claims') await returnUnknownClaims(runtime.store, workerId, held);
    if (hasHooks) hooks.expect();
    this.doubt = 'none';
    this.checkedClaimsAt = now;
  }

  private positionOf({ queue }: Standing): number {
    return this.queues?.indexOf(queue) ?? 0;
  }

  private precedes(job: Standing, other: Standing): boolean {
    return (this.positionOf(other) - this.positionOf(job) || other.rank - job.rank) > 0;
  }
}
