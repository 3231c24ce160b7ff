import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import { formatDuration, LONGEST_TIMER_MS } from '../../core/duration.js';
import { CancelledException, TimeoutException } from '../../core/exceptions.js';
import type { JobContext } from '../../core/job-context.js';
import { type Origin, originOf } from '../../core/origin.js';
import { callHandleBulk, type Seat, seatOf } from '../../handlers/bulk-job.js';
import type { Handler } from '../../handlers/handler.js';
import type { ClaimedJob } from '../../store/jobs/fetched-job.js';
import type { Outcome } from '../../store/lifecycle/end-attempts.js';
import type { Verdict } from '../../store/limits/permits.js';
import type { Claim, JobPlan } from '../call/job-plan.js';
import { ABORT_GRACE_MS, Attempt, type Host, type SharedCall, shutdownReason } from './attempt.js';
import type { Occupant } from './slots.js';

/** What a call needs of the worker that runs it. */
export interface CallHost extends Host {
  track(attempt: Attempt): Attempt;
  report(attempt: Attempt, outcome: Outcome, thrown: unknown): void;
  vacate(occupant: Occupant): void;
  warnOfLateJobs(leader: ClaimedJob, count: number, waitedMs: number): void;
}

/** How long the jobs that have joined a call wait for the others. Their timeouts are running meanwhile. */
const PATIENCE = { mostMs: 5000, shareOfTimeout: 0.25 };

/**
 * One call of `handleBulk`, in one slot. Each job makes an ordinary attempt, with its own schema, middleware, span, timeout
 * and outcome. Where that attempt would call `handle`, it joins the call instead. The call is made when every attempt has
 * joined or has ended, so a job that fails before it gets that far fails alone.
 *
 * Invariant: the call keeps its slot and its permits until `handleBulk` has ended or is abandoned. Example: the leader
 * holds the call's permit in a concurrency group, and is cancelled. Its outcome, which frees the permit, is reported last.
 */
export class BulkCall implements Occupant, SharedCall {
  readonly job: ClaimedJob;
  readonly plan: JobPlan;
  timeoutMs: number;
  isAbandoned = false;
  private readonly origin: Origin;
  private readonly controller = new AbortController();
  private readonly leader: Attempt;
  private readonly unfinished: Set<Attempt>;
  /** The attempts that are still on their way to the call. */
  private readonly awaited: Set<Attempt>;
  /** In the order of the jobs. An attempt has a seat once it has joined, and no entry if it has been left out. */
  private readonly seats: Map<Attempt, Seat | undefined>;
  /** Of the running call's unfinished attempts: those that have been cancelled, and the others. */
  private readonly cancelled = new Set<Attempt>();
  private wanted = new Set<Attempt>();
  /** The outcomes of the jobs that hold permits. */
  private readonly withheld: Parameters<CallHost['report']>[] = [];
  private handler: Handler | undefined;
  private phase: 'joining' | 'running' | 'ended' = 'joining';
  /** How the call counts against its limits, whatever has become of the job that holds the permit. */
  private verdict: Verdict | undefined;
  /** When a handler that ignores its abort is abandoned. */
  private giveUpAt = Infinity;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    leader: Claim,
    private readonly host: CallHost,
  ) {
    ({ job: this.job, plan: this.plan } = leader);
    this.origin = originOf(this.job, this.plan.options);
    const attempts = [leader, ...(leader.plan.followers ?? [])].map(
      (claim) => new Attempt(claim, host, this),
    );
    this.leader = attempts[0]!;
    this.timeoutMs = this.leader.timeoutMs;
    this.unfinished = new Set(attempts);
    this.awaited = new Set(attempts);
    this.seats = new Map(attempts.map((attempt) => [attempt, undefined]));
    for (const attempt of attempts) host.track(attempt);
  }

  start(): void {
    for (const attempt of this.seats.keys()) attempt.start();
  }

  beginShutdown(): void {
    // A call has no steps between which it could stop, and no child process to tell.
  }

  abortForShutdown(): void {
    for (const attempt of this.unfinished) attempt.abortForShutdown(this.origin.uncaught);
    this.abort(shutdownReason(), ABORT_GRACE_MS);
  }

  join(attempt: Attempt, handler: Handler, context: JobContext, payload: unknown): Promise<unknown> {
    if (!this.seats.has(attempt)) return Promise.resolve(attempt.release(0));
    // Middleware that calls `next` again gets the same outcome, because the job has only this one call.
    const seat = this.seats.get(attempt) ?? seatOf(context, payload);
    this.seats.set(attempt, seat);
    if (!this.handler) {
      const patienceMs = Math.ceil(Math.min(PATIENCE.mostMs, attempt.timeoutMs * PATIENCE.shareOfTimeout));
      this.after(patienceMs, () => this.split(patienceMs));
    }
    this.handler ??= handler;
    this.stopAwaiting(attempt);
    return seat.outcome;
  }

  noteInterruption(attempt: Attempt, reason: Error, graceMs: number): void {
    if (!this.seats.has(attempt)) return;
    if (this.phase === 'joining') {
      // The other jobs must not wait for one whose middleware hangs, and a job that was stopped must not be given to the call.
      this.seats.get(attempt)?.job.fail(reason);
      this.seats.delete(attempt);
      // A shutdown interrupts all jobs in one go, and then no call must be made.
      queueMicrotask(() => this.stopAwaiting(attempt));
    } else if (reason instanceof CancelledException) {
      this.cancelled.add(attempt);
      this.wanted.delete(attempt);
      this.abortIfAllCancelled();
    } else {
      this.abort(reason, graceMs);
    }
  }

  finish(attempt: Attempt, outcome: Outcome, thrown?: unknown): void {
    this.unfinished.delete(attempt);
    this.cancelled.delete(attempt);
    this.wanted.delete(attempt);
    if (this.phase === 'joining') this.seats.delete(attempt);
    if (attempt.job.permits === null) this.host.report(attempt, outcome, thrown);
    else this.withheld.push([attempt, outcome, thrown]);
    this.stopAwaiting(attempt);
    this.abortIfAllCancelled();
    this.leaveIfOver();
  }

  /**
   * Keeps a job whose schema or middleware hangs from timing the others out. The late jobs are left out, and go back to their
   * list without using an attempt. If the leader is late, all others go back instead, so that a slow job cannot starve.
   */
  private split(waitedMs: number): void {
    const { leader, awaited, seats } = this;
    this.host.warnOfLateJobs(this.job, awaited.size, waitedMs);
    const leftOut = awaited.has(leader) ? [...seats.keys()].filter((each) => each !== leader) : [...awaited];
    for (const attempt of leftOut) {
      const seat = seats.get(attempt);
      if (seat) attempt.release(0);
      seat?.job.complete();
      seats.delete(attempt);
      this.stopAwaiting(attempt);
    }
  }

  private stopAwaiting(attempt: Attempt): void {
    if (!this.awaited.delete(attempt) || this.awaited.size > 0) return;
    clearTimeout(this.timer);
    this.phase = this.seats.size > 0 ? 'running' : 'ended';
    // The call belongs to no one job, so it runs outside the metadata and the span of each.
    if (this.phase === 'running') void this.host.enter(() => this.run(), this.origin);
  }

  private async run(): Promise<void> {
    const { job, host } = this;
    const attempts = [...this.seats.keys()];
    this.wanted = new Set(attempts);
    // Each job has a timer of its own, but a handler may go on after it has marked all of them.
    this.timeoutMs = attempts.reduce((longest, { timeoutMs }) => Math.max(longest, timeoutMs), 0);
    this.after(this.timeoutMs, () => {
      const message = `The call ran for longer than its timeout of ${formatDuration(this.timeoutMs)}.`;
      this.abort(new TimeoutException(message), this.timeoutMs);
    });
    for (const attempt of [...attempts, ...this.withheld.map(([each]) => each)]) attempt.reportStart();
    const jobs = [...this.seats.values()].map((seat) => seat!.job);
    const { signal } = this.controller;
    try {
      await callHandleBulk(this.handler!, jobs, {
        name: job.handler,
        queue: job.queue,
        shard: host.shard,
        signal,
      });
      // A handler that returns because it was told to stop has not done its work.
      signal.throwIfAborted();
      this.end('ran');
    } catch (thrown) {
      this.end('failed', thrown);
    }
  }

  private end(verdict: 'ran' | 'failed', thrown?: unknown): void {
    if (this.phase === 'ended') return;
    this.phase = 'ended';
    this.verdict = verdict === 'failed' && !this.isStoppedFromOutside ? 'failed' : 'ran';
    clearTimeout(this.timer);
    for (const seat of this.seats.values()) {
      if (verdict === 'ran') seat!.job.complete();
      else seat!.job.fail(thrown);
    }
    this.leaveIfOver();
  }

  private get isStoppedFromOutside(): boolean {
    const { aborted, reason } = this.controller.signal;
    return aborted && !(reason instanceof TimeoutException);
  }

  private abortIfAllCancelled(): void {
    if (this.cancelled.size > 0 && this.wanted.size === 0)
      this.abort(
        new CancelledException('Every job of the call was cancelled, buried or deleted.'),
        this.timeoutMs,
      );
  }

  /** The first reason stays, and a later abort can only shorten the time that the handler has left. */
  private abort(reason: Error, graceMs: number): void {
    const { controller } = this;
    const giveUpAt = performance.now() + graceMs;
    if (this.phase !== 'running' || giveUpAt >= this.giveUpAt) return;
    this.giveUpAt = giveUpAt;
    this.after(graceMs, () => {
      this.isAbandoned = true;
      this.end('failed', controller.signal.reason);
    });
    // Listeners run in the context of whoever aborts.
    this.host.enter(() => controller.abort(reason), this.origin);
  }

  private after(milliseconds: number, action: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(action, Math.min(milliseconds, LONGEST_TIMER_MS));
  }

  private leaveIfOver(): void {
    if (this.phase !== 'ended' || this.unfinished.size > 0) return;
    for (const [attempt, outcome, thrown] of this.withheld)
      this.host.report(attempt, { ...outcome, verdict: this.verdict }, thrown);
    this.host.vacate(this);
  }
}
