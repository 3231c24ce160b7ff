import { type ByPool, OTHER_QUEUES, poolOf } from '../../core/concurrency.js';
import type { QueuetyEvent } from '../../core/events.js';
import { WorkerLostException } from '../../core/exceptions.js';
import type { Origin } from '../../core/origin.js';
import type { ClaimedJob } from '../../store/jobs/fetched-job.js';
import type { Scope } from '../../store/jobs/scope.js';
import { isLastAttempt, mayBury, type Outcome } from '../../store/lifecycle/end-attempts.js';
import type { RevocationRow } from '../../store/schema/entities.js';
import { encodeReport } from '../call/encode-report.js';
import type { Claim } from '../call/job-plan.js';
import type { Runtime } from '../common/runtime.js';
import type { CheckedWorkerOptions } from '../common/worker-options.js';
import type { Watchdog } from '../process/watchdog.js';
import { Attempt, type Host } from './attempt.js';
import { CapacityGauge, type Room } from './capacity.js';
import type { HookRunner } from './hook-runner.js';
import { IsolatedJobs, type Isolation } from './isolated-jobs.js';
import { LogWriter } from './log-writer.js';
import { Outbox } from './outbox.js';
import { Slots } from './slots.js';
import { Suspects } from './suspects.js';
import { Throttles } from './throttles.js';

export interface ExecutorParts {
  runtime: Runtime;
  options: CheckedWorkerOptions;
  slots: ByPool<number>;
  hooks: HookRunner;
  watchdog: Watchdog | undefined;
  isolation: Isolation;
  /** There is something new in the outbox, or a slot is free. */
  onChange(): void;
}

/** Runs the jobs that the worker has claimed, and collects what is to be reported of them. */
export class Executor implements Host {
  readonly outbox = new Outbox();
  readonly slots: Slots;
  readonly suspects: Suspects;
  readonly isolated: IsolatedJobs;
  readonly throttles: Throttles;
  /** The database's clock, as far as the worker knows it. */
  serverNow = (): number => 0;
  /** Reports of claims made under another id are worthless: those jobs have been recovered. */
  workerId = 0;
  maxTextBytes = Infinity;
  attemptsMade = 0;
  /** Some handler has ignored its abort, and may keep the process alive. */
  hasAbandoned = false;
  /** The worker has been told to stop. */
  isDraining = false;
  readonly capacity: CapacityGauge;
  private readonly logWriter: LogWriter;

  constructor(private readonly parts: ExecutorParts) {
    this.slots = new Slots(
      parts.slots,
      (claim) => this.newAttempt(claim),
      (job) => this.handBack(job),
    );
    this.capacity = new CapacityGauge(this.slots, parts.options);
    this.suspects = new Suspects(parts.runtime.clock, this.slots.running);
    this.isolated = new IsolatedJobs(this.slots, parts.isolation, parts.options, parts.runtime.log);
    this.logWriter = new LogWriter(parts.runtime.store, parts.runtime.log);
    this.throttles = new Throttles(parts.runtime.store);
    parts.watchdog?.watch(this.slots.running);
  }

  get settings() {
    return this.parts.runtime.settings;
  }

  get injector() {
    return this.parts.runtime.registry.injector;
  }

  get tracing() {
    return this.parts.runtime.tracing;
  }

  get dispatcher() {
    return this.parts.runtime.dispatcher;
  }

  get stepWriter() {
    return this.parts.runtime.stepWriter;
  }

  get children() {
    return this.isolated.pool;
  }

  get isIdle(): boolean {
    return this.slots.isIdle && this.outbox.isEmpty && this.throttles.isEmpty;
  }

  /** Every claim that the database may still count as this worker's. */
  get holding(): ClaimedJob[] {
    return [...this.slots.running, ...this.slots.waiting, ...this.outbox.unsettled].map(({ job }) => job);
  }

  /** Whether a job is on its way back to its queue. */
  get hasHandedBack(): boolean {
    return this.outbox.unsettled.some(({ outcome }) => outcome.kind === 'unstarted');
  }

  room(mayClaim: boolean): Room {
    const { maxJobs = Infinity } = this.parts.options;
    const allowance =
      maxJobs === Infinity ? maxJobs : maxJobs - this.attemptsMade - this.slots.waiting.length;
    return this.isolated.limit(this.capacity.room(mayClaim && !this.suspects.isHoldingBack ? allowance : 0));
  }

  /** Leaves out the queues whose slots are full, and the isolated handlers while every child process is busy. */
  scopeWithRoom(scope: Scope, { pools, wanted }: Room): Scope {
    const { handlers, queues } = this.isolated.narrow(scope);
    const hasRoom = (queue: string): boolean =>
      poolOf(pools, queue).freeSlots + poolOf(pools, queue).ahead > 0;
    if (wanted === 0 || pools.size === 1) return { handlers, queues };
    const named = [...pools.keys()].filter((name) => name !== OTHER_QUEUES);
    if (queues || !hasRoom(OTHER_QUEUES)) return { handlers, queues: (queues ?? named).filter(hasRoom) };
    return { handlers, queues, except: named.filter((queue) => !hasRoom(queue)) };
  }

  /** Returns how many of the jobs will run. The others go back, or were claimed only to be sent on. */
  start(claims: readonly Claim[]): number {
    const wanted = claims.filter((claim) => {
      const { action } = claim.plan;
      if (action.kind === 'divert') this.settle(claim.job, action.outcome);
      else if (this.throttles.covers(claim)) this.handBack(claim.job);
      else return true;
      return false;
    });
    const running = this.isolated.select(wanted, ({ job }) => this.handBack(job));
    if (running.length > 0) this.slots.add(running);
    return running.length;
  }

  handBack(job: ClaimedJob): void {
    this.settle(job, { kind: 'unstarted' });
  }

  revoke(revocations: readonly RevocationRow[]): void {
    if (revocations.length === 0) return;
    this.slots.handBackWaiting();
    for (const attempt of this.slots.running) {
      const { id, attempts } = attempt.job;
      if (revocations.some((each) => each.jobId === id && each.attempt === attempts)) attempt.revoke();
    }
  }

  /** The worker has been given up for lost. */
  disown(): void {
    this.workerId = 0;
    this.slots.handBackWaiting();
    this.outbox.clear();
    const reason = new WorkerLostException(
      'This worker was silent for too long, and the job has been taken from it.',
    );
    for (const attempt of this.slots.running) attempt.revoke(reason);
  }

  /** Has each workflow handed back at its next step. A worker that only stops claiming lets its workflows go on. */
  beginShutdown(): void {
    this.isDraining = true;
    for (const attempt of this.slots.running) attempt.beginShutdown();
  }

  abortForShutdown(): void {
    for (const attempt of this.slots.running) attempt.abortForShutdown();
  }

  enter<T>(work: () => T, origin: Origin): T {
    return this.parts.runtime.enter(work, origin);
  }

  emit(event: QueuetyEvent): void {
    this.parts.runtime.emit(event);
  }

  noteTimeout(milliseconds: number): void {
    this.parts.watchdog?.allow(milliseconds);
  }

  encode(value: unknown, what: 'result' | 'progress', job: ClaimedJob): string | null {
    const maxBytes = Math.min(this.settings.maxPayloadBytes, this.maxTextBytes);
    return encodeReport(this.parts.runtime, job, what, value, maxBytes);
  }

  async reportProgress(job: ClaimedJob, progress: string): Promise<void> {
    if (job.workerId !== this.workerId) return;
    this.parts.onChange();
    await this.outbox.addProgress(job, progress);
  }

  log(job: ClaimedJob, text: string): Promise<void> {
    return this.logWriter.add(job, text);
  }

  throttle({ job, plan }: Attempt, delayMs: number): void {
    this.throttles.add(job.handler, plan.demands, delayMs);
    this.slots.handBackWaiting((claim) => this.throttles.covers(claim));
    this.parts.onChange();
  }

  reportStart(job: ClaimedJob): void {
    if (job.workerId === this.workerId) this.outbox.addStart(job);
    this.parts.onChange();
  }

  finish(attempt: Attempt, outcome: Outcome, thrown?: unknown): void {
    const { job } = attempt;
    this.hasAbandoned ||= attempt.isAbandoned;
    if (outcome.kind === 'unstarted' || outcome.kind === 'expired') this.attemptsMade--;
    if ('timing' in outcome) this.slots.poolOf(job).turnover.noteEnding(attempt.runMs);
    if (mayBury(outcome)) {
      this.parts.hooks.remember(job.id, thrown);
      // A burial may cancel the rest of its batch, which must then not have started.
      if (job.jobGroupId !== null) this.slots.handBackWaiting();
    }
    this.settle(job, outcome);
    this.slots.vacate(attempt);
  }

  private newAttempt(claim: Claim): Attempt {
    const { job } = claim;
    const attempt = new Attempt(claim, this);
    this.attemptsMade++;
    if (job.losses > 0) this.suspects.noteStart(attempt, { job, isLastAttempt: isLastAttempt(job) });
    return attempt;
  }

  private settle(job: ClaimedJob, outcome: Outcome): void {
    if (job.workerId === this.workerId) this.outbox.addSettlement({ job, outcome });
    this.parts.onChange();
  }
}
