import { Alarm, endsWithin } from '../core/alarm.js';
import { type ByPool, slotsOf } from '../core/concurrency.js';
import { summarize } from '../core/job-error.js';
import { Maintenance, tidyBriefly } from './chores/maintenance.js';
import type { Runtime } from './common/runtime.js';
import { type CheckedWorkerOptions, DEFAULT_SHUTDOWN_MS } from './common/worker-options.js';
import { KeyGuard } from './loop/key-guard.js';
import { Loop, type Shift } from './loop/loop.js';
import type { Parts } from './loop/parts.js';
import { Planner } from './loop/planner.js';
import { Enrolment } from './membership/enrolment.js';
import { Poller } from './pacing/poller.js';
import type { Watchdog } from './process/watchdog.js';
import { ABORT_GRACE_MS } from './run/attempt.js';
import { MIB } from './run/capacity.js';
import { Executor } from './run/executor.js';
import { HookRunner } from './run/hook-runner.js';
import { UntilIdle } from './until-idle.js';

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

/** A flush or a single claim gives up on a database that stays away for this long. */
const PATIENCE_MS = 30_000;
/** How long the last results get to reach the database, once the handlers have stopped. */
const FAREWELL_MS = 3000;

/** One worker's life: it joins, runs its loop until it is stopped, drains and leaves. */
export class Worker {
  /** Resolves to the number of attempts made. */
  done: Promise<number> = Promise.resolve(0);
  private state: WorkerState = 'claiming';
  private readonly alarm = new Alarm();
  private readonly executor: Executor;
  private readonly parts: Parts;
  private readonly enrolment: Enrolment;
  private readonly loop: Loop;
  private maintenance: Maintenance | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly options: WorkerSetup,
  ) {
    const onChange = (): void => this.alarm.ring();
    const { watchdog, flush, concurrency, queues = null } = options;
    const slots = slotsOf(concurrency, options.queues);
    const hooks = new HookRunner(runtime, Math.max(...slots.values()), onChange);
    const isolation = flush ? 'in-process' : watchdog ? 'children' : 'refused';
    const executor = new Executor({ runtime, options, slots, hooks, watchdog, isolation, onChange });
    const poller: Poller = new Poller(
      runtime,
      hooks,
      queues,
      (before) => this.loop.starter.applyControls(before, poller.controls),
      onChange,
    );
    executor.serverNow = () => poller.serverNow;
    this.executor = executor;
    this.parts = {
      runtime,
      executor,
      hooks,
      poller,
      planner: new Planner(runtime),
      keyGuard: new KeyGuard(runtime),
    };
    this.enrolment = new Enrolment({ runtime, options, executor, onEvicted: onChange });
    this.loop = new Loop(this.parts, this.enrolment, this.alarm, queues);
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

  resize(slots: ByPool<number>): void {
    this.executor.slots.resize(slots);
    this.parts.poller.pollNow();
    this.alarm.ring();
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
        this.loop.hear(afterCommit);
        if (afterCommit.revoked) this.enrolment.checkRevocations();
      }),
    );
    try {
      // `queuety.work()` may be called while the app is still booting.
      await this.runtime.open();
      await this.loop.run(this.options.flush || this.options.once ? this.untilIdle() : this.untilStopped());
      if (this.options.once && this.state !== 'abandoned') await tidyBriefly(this.runtime);
      return this.executor.attemptsMade;
    } finally {
      subscription.unsubscribe();
      this.executor.slots.handBackWaiting();
      await Promise.all([this.parts.poller.stop(), this.maintenance?.stop(), this.executor.children.close()]);
      await this.enrolment.leave(this.loop.isSettled).catch((error: unknown) => {
        log.warn(`The worker could not sign off, so it will be taken for lost. ${summarize(error)}`);
      });
    }
  }

  private untilStopped(): Shift {
    const { runtime, options, enrolment } = this;
    return {
      takesTurns: true,
      isClaiming: this.isClaiming,
      isAbandoned: () => this.state === 'abandoned',
      beforeRound: (hasEnrolled) => {
        if (hasEnrolled) this.parts.poller.pollNow();
        this.maintenance ??= new Maintenance(runtime, options.queues ?? null, {
          observer: () => enrolment.observer,
          isWaiting: () => this.parts.poller.isWaiting,
        });
      },
      afterRound: () => void (this.stopIfWornOut() && this.maintenance!.recoverBeforeStopping()),
      givesUp: () => false,
    };
  }

  private untilIdle(): Shift {
    const flush = new UntilIdle(this.parts, this.loop, this.isClaiming);
    return {
      takesTurns: false,
      isClaiming: this.isClaiming,
      isAbandoned: () => this.state === 'abandoned',
      beforeRound: (hasEnrolled) => flush.beforeRound(hasEnrolled),
      afterRound: async (round) => {
        const isDone = (await flush.isIdleAfter(round)) || (this.options.once && round.started > 0);
        if (!this.stopIfWornOut() && isDone) this.drain();
        return flush.pauseMs;
      },
      givesUp: (outageMs) =>
        this.executor.slots.isIdle && (!this.enrolment.current || outageMs > PATIENCE_MS),
    };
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
