import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';
import { Alarm } from '../../core/alarm.js';
import { idsOf } from '../../core/collections.js';
import { FALLBACK } from '../../core/fallback.js';
import type { Admission } from '../../store/claim/admit.js';
import { hasReports, isCompletion, NO_REPORTS, type Reports } from '../../store/claim/settle.js';
import type { Fence } from '../../store/jobs/fetched-job.js';
import { covers, type Scope, type WorkerScope } from '../../store/jobs/scope.js';
import { State } from '../../store/schema/job-state.js';
import { orderOf } from '../../store/schema/stored-options.js';
import type { AfterCommit } from '../../store/transaction.js';
import { Evicted } from '../../store/workers/roster.js';
import type { PlannedJob } from '../call/job-plan.js';
import { Outage } from '../common/outage.js';
import type { Enrolment } from '../membership/enrolment.js';
import { Linger } from '../pacing/linger.js';
import type { Claimant } from '../run/claim-order.js';
import { Admissions } from './admission.js';
import { besideCallCompletions } from './call-completions.js';
import { claimJobs, type ClaimTerms, type Taken } from './claim-jobs.js';
import { mayWait } from './offers.js';
import type { Parts } from './parts.js';
import { planCalls } from './plan-calls.js';
import { planJobs } from './plan-jobs.js';
import { Reporter } from './reporter.js';
import { resolveIncoming } from './resolve-incoming.js';
import { Starter } from './starter.js';

/** What one pass through the loop has done. */
export interface Round {
  /** How many jobs it has started. */
  started: number;
  /** Something has moved, so another round is worthwhile at once. */
  hasProgressed: boolean;
  /** It has polled, and the poll has shown nothing to do. */
  sawNothing: boolean;
  /** It has had an answer from the database. */
  hasAsked: boolean;
}

/** What differs between a worker that runs until it is stopped, and a flush, which stops when nothing is due. */
export interface Shift {
  /** Whether the worker takes turns with others at watching for jobs. A flush polls for itself. */
  readonly takesTurns: boolean;
  /** Whether the worker takes more jobs. Afterwards the loop goes on until all that was started has been reported. */
  isClaiming(): boolean;
  isAbandoned(): boolean;
  /** `hasEnrolled` says that the worker has just joined, or has changed its handlers. */
  beforeRound(hasEnrolled: boolean): Promise<void> | void;
  /** Returns how long to wait if the worker is idle, unless the poller is to decide that. */
  afterRound(round: Round): Promise<number | undefined> | undefined;
  /** Whether to fail instead of waiting any longer for the database. */
  givesUp(outageMs: number): boolean;
}

/** A worker's loop for one shard. Only one round is under way at a time, while the jobs that it has started run beside it. */
export class Loop implements Claimant {
  readonly starter: Starter;
  private readonly reporter: Reporter;
  private readonly admissions: Admissions;
  private readonly outage: Outage;
  private readonly linger = new Linger();
  private lastToken = 0;

  constructor(
    private readonly parts: Parts,
    private readonly enrolment: Enrolment,
    /** Rung when a job ends, when there is news of a job, and at a shutdown. */
    private readonly alarm: Alarm,
    private readonly strictOrder: readonly string[] | null,
  ) {
    this.starter = new Starter(parts, strictOrder);
    this.reporter = new Reporter(parts);
    this.admissions = new Admissions(parts);
    this.outage = new Outage(parts.runtime.log, 'Working the queue');
    parts.claimOrder.add(this);
  }

  hasRoom(): boolean {
    return this.parts.executor.room(true).wanted > 0;
  }

  wake(): void {
    this.alarm.ring();
  }

  /** Whether the database knows the outcome of every job that the worker has claimed. */
  get isSettled(): boolean {
    return this.reporter.isSettled;
  }

  get isDrained(): boolean {
    return this.isSettled && this.parts.hooks.isIdle;
  }

  async run(shift: Shift): Promise<void> {
    while (!shift.isAbandoned() && (shift.isClaiming() || !this.isDrained)) {
      // Lets every job that can finish at once do so, so that one statement stores all their outcomes.
      await setImmediate();
      try {
        await shift.beforeRound(await this.enrolment.update());
        const round = await this.round(this.enrolment.current!, shift);
        await this.wait(round, await shift.afterRound(round), shift);
      } catch (error) {
        await this.backOff(error, shift);
      }
    }
    this.parts.claimOrder.withdraw(this);
  }

  private async round({ workerId, scope }: WorkerScope, shift: Shift): Promise<Round> {
    const round: Round = { started: 0, hasProgressed: false, sawNothing: false, hasAsked: false };
    // Every claim and lease of this round has this token, and every later write to those jobs must match it.
    const fence = { workerId, claim: ++this.lastToken };

    await this.reporter.repair(fence);
    if (shift.isClaiming()) await this.poll(round, fence, scope);
    if (shift.isClaiming()) await this.placeIncoming(round, fence, scope);
    if (this.mayLinger(shift)) this.parts.claimOrder.withdraw(this);
    else await this.work(round, fence, scope, shift);
    await this.callHooks(fence, shift);
    this.parts.poller.noteRound(round.hasProgressed);
    return round;
  }

  private async work(round: Round, fence: Fence, scope: Scope, shift: Shift): Promise<void> {
    const wasBusy = !this.parts.executor.isIdle;
    this.linger.end();
    try {
      const completions = await this.settle(round, fence);
      await besideCallCompletions(this.parts, this.reporter, fence, completions, (rest) =>
        this.fillSlots(round, fence, scope, shift, rest),
      );
    } catch (error) {
      this.noteFailure(error);
      throw error;
    }
    if (wasBusy && round.started > 0) this.linger.noteOverlap();
  }

  private async fillSlots(
    round: Round,
    fence: Fence,
    scope: Scope,
    shift: Shift,
    completions: Reports,
  ): Promise<void> {
    const { executor, poller, claimOrder } = this.parts;
    const barred = shift.isClaiming() ? claimOrder.begin(this, poller.seesWork) : undefined;
    const terms = this.measureRoom(fence, scope, barred);
    const began = performance.now();
    const taken = await this.claim(round, terms, completions);
    const planned = await this.plan(round, terms, taken);
    const admission = await this.admit(round, terms, scope, taken, planned);
    const further = admission?.calls ? await planCalls(this.parts, fence, planned, admission) : [];
    if (taken.now > 0) executor.capacity.noteRound(performance.now() - began, terms.room, admission);
    // If the claim has taken too long, another shard may have used the room.
    const mayStart = shift.isClaiming() && claimOrder.isHeldBy(this);
    round.started = this.starter.start(terms, taken, planned, admission, further, mayStart);
    if (barred) claimOrder.end(this);
  }

  /** Whether there is nothing to claim, and nothing to store but completions that can wait for the next claim. */
  private mayLinger(shift: Shift): boolean {
    const { executor, poller } = this.parts;
    const isQuiet = shift.takesTurns && shift.isClaiming() && !poller.seesWork && executor.throttles.isEmpty;
    return isQuiet && this.linger.allows(executor.outbox.contents);
  }

  /** Asks the database what there is to do, if a poll is due. A poll also makes delayed jobs ready. */
  private async poll(round: Round, { workerId }: Fence, scope: Scope): Promise<void> {
    const { executor, poller, claimOrder } = this.parts;
    // A shard that waits for other shards' claims polls as seldom as a full worker does.
    const room = executor.room(!claimOrder.isInLine(this));
    const worker = { workerId, scope: executor.scopeWithRoom(scope, room) };
    if (!poller.isDue(room.wanted > 0 ? worker.scope : undefined)) return;
    round.hasAsked = true;
    round.hasProgressed = await poller.poll(worker, room.wanted > 0);
    round.sawNothing = !round.hasProgressed && !poller.seesWork && !poller.seesIncoming;
  }

  /** Works out the settings of jobs whose dispatcher lacked the handler. This needs no slot. */
  private async placeIncoming(round: Round, fence: Fence, scope: Scope): Promise<void> {
    const { poller } = this.parts;
    if (!poller.seesIncoming) return;
    // Cleared first, so that news of another job that comes meanwhile is kept.
    poller.seesIncoming = false;
    if (await resolveIncoming(this.parts, fence, scope)) poller.seesIncoming = round.hasProgressed = true;
  }

  /**
   * Some outcomes change what should be claimed next: a failure, a hand-back, or an end that frees another job. If the
   * outbox has such an outcome, or progress, all of it is stored now, before the claim. Otherwise the reports are
   * returned, to share a commit with the claim or the admission.
   */
  private async settle(round: Round, fence: Fence): Promise<Reports> {
    const { outbox, throttles } = this.parts.executor;
    await throttles.store();
    const reports = outbox.peek();
    if (
      reports.progress.size === 0 &&
      reports.settlements.every((each) => isCompletion(each) && !orderOf(each.job))
    )
      return reports;
    await this.reporter.settle(fence, reports);
    round.hasAsked = round.hasProgressed = true;
    return NO_REPORTS;
  }

  /** `barred` has the pools that are left to other shards, and is missing if this shard may not claim at all. */
  private measureRoom(fence: Fence, scope: Scope, barred: readonly string[] | undefined): ClaimTerms {
    const { executor } = this.parts;
    const room = executor.room(barred !== undefined, barred);
    const { extra } = executor.capacity;
    return {
      fence,
      scope: executor.scopeWithRoom(scope, room, barred),
      strictOrder: this.strictOrder,
      room,
      extra,
      rerunHandlers: this.enrolment.rerunHandlers,
    };
  }

  /** Claims the ready jobs that can have no limit, leases the other ready jobs, and reads the held jobs that may fit now. */
  private async claim(round: Round, terms: ClaimTerms, completions: Reports): Promise<Taken> {
    this.starter.beforeClaim();
    const taken = await claimJobs(this.parts, terms, completions);
    round.hasAsked ||= taken.now > 0;
    return taken;
  }

  /** Works out how to run each job, and what it demands of its limits. */
  private async plan(round: Round, terms: ClaimTerms, taken: Taken): Promise<PlannedJob[]> {
    const count = taken.jobs.length + taken.fronts.jobs.length;
    if (count === 0) return [];
    const planned = await planJobs(this.parts, terms, taken);
    this.parts.executor.capacity.noteTaken(planned, planned.every(mayWait));
    // Jobs that were claimed will start, and those that were left unplanned are for the next round.
    round.hasProgressed ||=
      planned.length > 0 &&
      (planned.length < count || taken.jobs.some(({ state }) => state === State.Processing));
    return planned;
  }

  /**
   * Has the limits decide on the leased and held jobs: each is claimed with its permits, or put on a wait list. The same
   * transaction first stores the remaining completions, so the permits that those free go straight to the next jobs.
   */
  private async admit(
    round: Round,
    terms: ClaimTerms,
    scope: Scope,
    taken: Taken,
    planned: readonly PlannedJob[],
  ): Promise<Admission | undefined> {
    const { executor, poller } = this.parts;
    const request = await this.admissions.request(terms, scope, taken, planned);
    const isNeeded = request !== undefined || hasReports(taken.unsent);
    const admission = isNeeded ? await this.reporter.settle(terms.fence, taken.unsent, request) : undefined;
    round.hasAsked ||= isNeeded;
    if (terms.room.wanted > 0) executor.suspects.noteRound(executor.shard, admission?.isSuspectNext ?? false);
    if (!admission) return undefined;
    poller.noteNextWake(admission.nextWakeAt, taken.fronts.opened.length > 0);
    round.hasProgressed ||=
      admission.admitted.length + admission.turnedAway > 0 ||
      admission.listsMoved ||
      this.admissions.isEarlierReady;
    return admission;
  }

  /** Makes the `failed` and `catch` calls that burials owe, and starts undos. */
  private async callHooks({ workerId }: Fence, shift: Shift): Promise<void> {
    const { executor, hooks } = this.parts;
    if (hooks.needsTurn) await hooks.takeTurn(workerId, !shift.isClaiming(), () => idsOf(executor.holding));
  }

  /** Offers to watch for the jobs that the worker has room for, and sleeps until the next poll is due or the alarm rings. */
  private async wait(round: Round, idleMs: number | undefined, shift: Shift): Promise<void> {
    const { executor, hooks, poller, claimOrder } = this.parts;
    if (round.hasAsked) this.outage.end();
    else this.outage.resetBackoff();
    const { workerId, scope } = this.enrolment.current!;
    const room = executor.room(shift.isClaiming());
    const polled = executor.scopeWithRoom(scope, room);
    const roomFor = room.wanted > 0 ? polled : undefined;
    if (shift.takesTurns) poller.watch(roomFor && { workerId, scope: roomFor });
    // Polls leave out a pool that is full, so there may be jobs for that pool too.
    const mayHaveJobs = poller.seesWork || !covers(polled, scope);
    claimOrder.wait(this, mayHaveJobs ? 'to-claim' : roomFor ? 'nothing' : 'to-watch');
    if (round.hasProgressed || hooks.needsTurn || !(executor.outbox.isEmpty || this.mayLinger(shift))) return;
    if (this.isDrained && (!shift.isClaiming() || idleMs === 0)) return;
    const pollMs = Math.min(
      poller.msUntilDue(claimOrder.isInLine(this) ? undefined : roomFor),
      this.linger.msLeft,
      this.reporter.checkEveryMs,
    );
    await this.alarm.sleep(this.isDrained ? (idleMs ?? pollMs) : pollMs);
  }

  /**
   * A failed write may have committed and lost only its reply, so the next round checks which jobs the database has
   * given this worker.
   */
  private noteFailure(error: unknown): void {
    const { poller } = this.parts;
    this.reporter.noteFailure(error);
    poller.queues.rewind();
    poller.pollNow();
  }

  private async backOff(error: unknown, shift: Shift): Promise<void> {
    this.parts.claimOrder.withdraw(this);
    if (error instanceof Evicted) return this.enrolment.noteEviction();
    if (shift.givesUp(this.outage.durationMs)) throw error;
    this.parts.executor.outbox.stopWaiting();
    // The worker stops being the watcher. The fault may affect only this worker, and then the others must look for
    // jobs themselves.
    if (shift.takesTurns) this.parts.poller.watch(undefined);
    await new Alarm().sleep(this.outage.note(error, this.reporter.describeUnstored()));
  }

  /**
   * Handles news of a commit in this process, or a notification from another, so that the worker need not wait for
   * its next poll.
   */
  hear({ ready, incoming = [], shouldPoll, hasOpenedTurns, paused }: AfterCommit): void {
    const { poller, executor } = this.parts;
    if (paused !== undefined) executor.handBackWaiting(({ job }) => job.queue === paused);
    const { handlers } = this.enrolment;
    const isOwn = (handler: string): boolean => handlers.has(handler) || handlers.has(FALLBACK);
    const own = ready.filter(
      ({ handler, queue }) => isOwn(handler) && (this.strictOrder?.includes(queue) ?? true),
    );
    const hasIncoming = incoming.some(isOwn);
    if (hasIncoming) poller.seesIncoming = true;
    if (shouldPoll) poller.pollNow();
    // Fair jobs are held, so the worker finds them as it finds any held job: at a limit that is awake.
    if (hasOpenedTurns) poller.noteNextWake(0, false);
    for (const job of own) {
      poller.queues.notice(job);
      this.starter.hear(job);
    }
    if (shouldPoll || hasIncoming || hasOpenedTurns || own.length > 0) this.alarm.ring();
  }
}
