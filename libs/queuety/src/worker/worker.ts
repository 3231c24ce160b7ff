import { setImmediate } from 'node:timers/promises';
import { Alarm, endsWithin } from '../core/alarm.js';
import { summarize } from '../core/job-error.js';
import { finishCascades } from '../store/jobs/finish-cascades.js';
import { recoverJobsNow } from '../store/workers/recover.js';
import { Evicted } from '../store/workers/roster.js';
import { ABORT_GRACE_MS } from './attempt.js';
import { MIB } from './capacity.js';
import { Claimer, type Step } from './claimer.js';
import { Enrolment } from './enrolment.js';
import { Executor } from './executor.js';
import { HookRunner } from './hook-runner.js';
import { exhaust, Maintenance, tidyBriefly } from './maintenance.js';
import { Outage } from './outage.js';
import { routeJobs } from './route-jobs.js';
import type { Runtime } from './runtime.js';
import type { Watchdog } from './watchdog.js';
import { type CheckedWorkerOptions, DEFAULT_CONCURRENCY, DEFAULT_SHUTDOWN_MS } from './worker-options.js';

export interface WorkerSetup extends CheckedWorkerOptions {
  /** Stop when nothing is due or running. */
  flush?: boolean;
  /** The process is the worker's own, so it may end at `maxMemory`, start children, and be watched for a blocked event loop. */
  watchdog?: Watchdog;
}

/**
 * A worker only moves to the right. While `draining` it claims nothing and reports what it has started. It is
 * `abandoned` if that takes too long, and recovery then deals with its jobs.
 */
type WorkerState = 'claiming' | 'draining' | 'abandoned';

interface PacedStep extends Step {
  /** The pause before the next step. */
  pauseMs: number;
}

/** A flush or a single claim gives up on a database that stays away for this long. */
const PATIENCE_MS = 30_000;
/** How long the last results get to reach the database, once the handlers have stopped. */
const FAREWELL_MS = 3000;
/** Ready jobs that cannot be claimed in this many steps are some other worker's. */
const FRUITLESS_STEPS = 3;

/** One worker's life: join, take steps until stopped, drain, leave. */
export class Worker {
  /** Resolves to the number of attempts made. */
  done: Promise<number> = Promise.resolve(0);
  private state: WorkerState = 'claiming';
  private readonly alarm = new Alarm();
  private readonly hooks: HookRunner;
  private readonly executor: Executor;
  private readonly claimer: Claimer;
  private readonly enrolment: Enrolment;
  private readonly exitsWhenIdle: boolean;
  private maintenance: Maintenance | undefined;
  private fruitlessSteps = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly options: WorkerSetup,
  ) {
    const onChange = (): void => this.alarm.ring();
    const hooks = new HookRunner(runtime, options.concurrency ?? DEFAULT_CONCURRENCY, onChange);
    const { watchdog, flush } = options;
    const isolation = flush ? 'in-process' : watchdog ? 'children' : 'refused';
    const executor = new Executor({ runtime, options, hooks, watchdog, isolation, onChange });
    this.claimer = new Claimer(runtime, executor, hooks, options.queues ?? null);
    this.enrolment = new Enrolment({ runtime, options, executor, onEvicted: onChange });
    this.hooks = hooks;
    this.executor = executor;
    this.exitsWhenIdle = Boolean(options.flush || options.once);
  }

  get attemptsMade(): number {
    return this.executor.attemptsMade;
  }

  get hasAbandonedHandlers(): boolean {
    return this.executor.hasAbandoned || this.state === 'abandoned';
  }

  start(): this {
    this.done = this.live();
    return this;
  }

  /** Stops claiming and lets running jobs finish, for up to `timeoutMs`. It never rejects. */
  async stop(timeoutMs = this.options.shutdownTimeout ?? DEFAULT_SHUTDOWN_MS): Promise<void> {
    this.drain();
    this.executor.beginShutdown();
    if (this.state === 'abandoned' || (await endsWithin(timeoutMs, this.done))) return;
    const { size } = this.executor.slots.running;
    if (size > 0)
      this.runtime.log.warn(`shutdownTimeout has passed. Aborting the jobs that still run: ${size}.`);
    this.executor.abortForShutdown();
    if (await endsWithin(ABORT_GRACE_MS + FAREWELL_MS, this.done)) return;
    this.runtime.log.warn(
      'The worker could not report everything before it stopped. Another worker will recover the rest.',
    );
    this.state = 'abandoned';
    this.alarm.ring();
    await endsWithin(ABORT_GRACE_MS, this.done);
  }

  private readonly isClaiming = (): boolean => this.state === 'claiming';

  private get isDrained(): boolean {
    return this.claimer.isSettled && this.hooks.isIdle;
  }

  private drain(): void {
    if (this.state === 'claiming') this.state = 'draining';
    this.executor.slots.handBackWaiting();
    this.alarm.ring();
  }

  private async live(): Promise<number> {
    const { store, registry, log } = this.runtime;
    const subscription = registry.registered$.subscribe(() => this.alarm.ring());
    subscription.add(
      store.afterCommit$.subscribe((afterCommit) => {
        if (this.claimer.hear(afterCommit, this.enrolment.handlers)) this.alarm.ring();
        if (afterCommit.revoked) this.enrolment.checkRevocations();
      }),
    );
    try {
      await this.repeat(() => (this.exitsWhenIdle ? this.stepUntilIdle() : this.stepForEver()));
      if (this.options.once && this.state !== 'abandoned') await tidyBriefly(this.runtime);
      return this.executor.attemptsMade;
    } finally {
      subscription.unsubscribe();
      this.executor.slots.handBackWaiting();
      await Promise.all([this.maintenance?.stop(), this.executor.children.close()]);
      await this.enrolment.leave(this.claimer.isSettled).catch((error: unknown) => {
        log.warn(`The worker could not sign off, so it will be taken for lost. ${summarize(error)}`);
      });
    }
  }

  private async repeat(step: () => Promise<PacedStep>): Promise<void> {
    const outage = new Outage(this.runtime.log, 'Working the queue');
    while (this.state === 'claiming' || (this.state === 'draining' && !this.isDrained)) {
      // Lets every job that can finish at once do so, so that one transaction settles them all.
      await setImmediate();
      try {
        const { pauseMs, hasAsked } = await step();
        if (hasAsked) outage.end();
        else outage.resetBackoff();
        if (pauseMs > 0) await this.alarm.sleep(pauseMs);
      } catch (error) {
        if (error instanceof Evicted) {
          this.enrolment.noteEviction();
          continue;
        }
        const isHopeless = !this.enrolment.current || outage.durationMs > PATIENCE_MS;
        if (this.exitsWhenIdle && this.executor.slots.isIdle && isHopeless) throw error;
        this.executor.outbox.stopWaiting();
        await new Alarm().sleep(outage.note(error));
      }
    }
  }

  private async stepForEver(): Promise<PacedStep> {
    const { runtime, options, enrolment } = this;
    if (await enrolment.update()) this.claimer.pollNow();
    this.maintenance ??= new Maintenance(runtime, options.queues ?? null, () => enrolment.observer);
    const step = await this.claimer.step(enrolment.current!, this.isClaiming);
    if (this.stopIfWornOut()) this.maintenance.recoverBeforeStopping();
    return { ...step, pauseMs: this.pauseAfter(step, this.claimer.msUntilNextStep) };
  }

  /** Such a worker is gone before the chores would come round, so it does those that make jobs due. */
  private async stepUntilIdle(): Promise<PacedStep> {
    const { runtime, claimer, enrolment } = this;
    const mustStop = (): boolean => !this.isClaiming();
    if (await enrolment.update()) {
      await recoverJobsNow(runtime.store);
      await runtime.schedules.declare();
      await runtime.schedules.fireDue();
    }
    const wasDrained = this.isDrained;
    if (wasDrained && this.isClaiming()) {
      // A job that was dispatched and not awaited is due too.
      await runtime.dispatchesStored();
      await exhaust(finishCascades(runtime.store), mustStop);
      await exhaust(routeJobs(runtime), mustStop);
      claimer.pollNow();
    }
    const step = await claimer.step(enrolment.current!, this.isClaiming);
    // A claim that starts nothing may have met a stopped batch, which is cancelled much faster in pieces.
    if (step.progressed && step.started === 0) await exhaust(finishCascades(runtime.store), mustStop);

    const isFruitless = wasDrained && this.isDrained && !step.progressed;
    this.fruitlessSteps = isFruitless ? this.fruitlessSteps + 1 : 0;
    const isIdle = isFruitless && (step.sawNothing || this.fruitlessSteps >= FRUITLESS_STEPS);
    if (!this.stopIfWornOut() && (isIdle || (this.options.once && step.started > 0))) this.drain();
    return { ...step, pauseMs: this.pauseAfter(step, this.fruitlessSteps * 5) };
  }

  private pauseAfter({ progressed }: Step, whenIdleMs: number): number {
    if (progressed || !this.executor.outbox.isEmpty || this.hooks.needsTurn) return 0;
    if (!this.isDrained) return this.claimer.msUntilNextStep;
    return this.isClaiming() ? whenIdleMs : 0;
  }

  /** Returns whether the worker has just reached `maxJobs` or `maxMemory`. */
  private stopIfWornOut(): boolean {
    if (!this.isClaiming()) return false;
    const { maxJobs = Infinity, maxMemory, watchdog } = this.options;
    const { attemptsMade } = this.executor;
    const isFull = watchdog && maxMemory && attemptsMade > 0 && process.memoryUsage.rss() >= maxMemory * MIB;
    if (!isFull && attemptsMade < maxJobs) return false;
    this.runtime.log.log(
      `The worker has reached ${isFull ? 'maxMemory' : 'maxJobs'}, and stops when its jobs have finished.`,
    );
    this.drain();
    return true;
  }
}
