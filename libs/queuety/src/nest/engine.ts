import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Logger } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { Semaphore } from 'async-mutex';
import { Subject, type Subscription } from 'rxjs';
import { DataSource } from 'typeorm';
import { JobAdmin } from '../admin/job-admin.js';
import { LimitAdmin } from '../admin/limit-admin.js';
import { endsWithin } from '../core/alarm.js';
import { Clock } from '../core/clock.js';
import { describeSlots, slotsOf } from '../core/concurrency.js';
import type { Announcement, QueuetyEvent } from '../core/events.js';
import { InvalidInputException, QueuetyException } from '../core/exceptions.js';
import type { Log } from '../core/log.js';
import type { Origin } from '../core/origin.js';
import { printable } from '../core/printable.js';
import type { Settings } from '../core/settings.js';
import type { Tracing } from '../core/tracing.js';
import { type App, bindApp, runIsolated, unbindApp } from '../dispatch/app-binding.js';
import { Dispatcher } from '../dispatch/dispatcher.js';
import { PendingChain } from '../dispatch/pending-chain.js';
import { PendingJob } from '../dispatch/pending-job.js';
import { Injector } from '../handlers/injector.js';
import { Registry } from '../handlers/registry.js';
import { Schedules } from '../schedules/schedules.js';
import { StepWriter } from '../steps/step-writer.js';
import { defaultDatabase } from '../store/database-target.js';
import { followUpArrivals } from '../store/lifecycle/arrivals.js';
import { Store } from '../store/store.js';
import { JobLog } from '../telemetry/job-log.js';
import { logAbout } from '../telemetry/log-about.js';
import { Metrics } from '../telemetry/metrics.js';
import { startOpenTelemetry } from '../telemetry/open-telemetry.js';
import { Drains } from '../waiting/drains.js';
import { Waiters } from '../waiting/waiters.js';
import type { Runtime } from '../worker/common/runtime.js';
import { refuseIsolatedHandlers } from '../worker/run/isolated-jobs.js';
import { Worker, type WorkerSetup } from '../worker/worker.js';
import type { Configuration } from './queuety-options.js';
import { OPTIONS } from './tokens.js';

const LAST_WRITE_MS = 2000;
/** Dispatches that lead to further ones may never stop coming. A closing app follows them for this long. */
const LAST_DISPATCHES_MS = 1000;

/** The parts of one app's Queuety, wired together. */
export class Engine implements Runtime, App {
  readonly log = new Logger('Queuety');
  readonly clock = new Clock();
  readonly events$ = new Subject<QueuetyEvent>();
  readonly settings: Settings;
  readonly store: Store;
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
  readonly stepWriter: StepWriter;
  readonly waiters: Waiters;
  readonly admin: JobAdmin;
  readonly limits: LimitAdmin;
  readonly schedules: Schedules;
  readonly metrics: Metrics;
  private readonly jobLog = new JobLog(this.log, (job) => this.logAbout(job));
  /** Each with its drain, once that has begun. */
  private readonly workers = new Map<Worker, Promise<void> | undefined>();
  // Each worker keeps one connection, so more at once would leave the pool none to work with.
  private readonly flushTurns = new Semaphore(8);
  private opening: Promise<void> | undefined;
  private closing: Promise<void> | undefined;
  private metering: Subscription | undefined;
  private dispatchCount = 0;
  private isDraining = false;

  constructor(
    readonly configuration: Configuration,
    modules: ModulesContainer,
  ) {
    const { settings, database, tablePrefix: prefix, migrate, poolSize, schema } = configuration;
    const target = () => database ?? defaultDatabase(this.appDataSource());
    const providers = () => this.registry.injector.providers.map(({ instance }) => instance as unknown);
    this.settings = settings;
    this.store = new Store({
      target,
      prefix,
      migrate,
      clock: this.clock,
      poolSize,
      schema,
      providers,
      followUp: followUpArrivals,
    });
    this.registry = new Registry(new Injector(modules));
    this.dispatcher = new Dispatcher(this.store, this.registry, settings, this.log);
    this.stepWriter = new StepWriter(this.store);
    this.waiters = new Waiters(
      {
        store: this.store,
        localHandlers: () => this.registry.names,
        enter: (work) => this.enter(work),
      },
      settings.isTestKit ? new Drains(() => this.flush({ concurrency: 1 })) : undefined,
    );
    this.admin = new JobAdmin(this.store, this.registry, settings);
    this.limits = new LimitAdmin(this.store, this.registry, settings);
    this.schedules = new Schedules(this.store, this.registry, this.dispatcher, settings);
    this.metrics = new Metrics(this.store);
    this.store.afterCommit$.subscribe(({ events }) => events.forEach((event) => this.emit(event)));
    bindApp(this);
  }

  get tracing(): Tracing | undefined {
    return this.dispatcher.drafts.tracing;
  }

  logAbout({ id, handler, options }: { id: number; handler: string; options: string | null }): Log {
    return logAbout(this.log, this.settings.metadata, (work) => this.enter(work, { id, handler }), options);
  }

  emit(event: Announcement): void {
    if (event.type === 'dispatched') this.dispatchCount++;
    this.jobLog.record(event);
    this.metrics.record(event);
    if (!this.events$.observed) return;
    const { options: _options, ...published } = event;
    this.events$.next(published as QueuetyEvent);
  }

  dispatchesStored(): Promise<void> {
    return this.dispatcher.idle();
  }

  enter<T>(work: () => T, origin?: Origin): T {
    return runIsolated(this, work, origin);
  }

  dispatch<Result>(target: unknown, payload?: unknown): PendingJob<Result> {
    return new PendingJob(this.dispatcher, this.waiters, target, payload);
  }

  chain<Arguments extends unknown[]>(linksFor: (args: unknown[]) => unknown): PendingChain<Arguments> {
    return new PendingChain(this.dispatcher, linksFor);
  }

  /** Finds the handlers and connects. Whatever is wrong with either stops the boot, and leaves nothing open. */
  open(): Promise<void> {
    return (this.opening ??= this.boot().catch(async (error: unknown) => {
      await this.close();
      throw error;
    }));
  }

  startWorker(setup: WorkerSetup): Worker {
    if (this.isDraining) throw new QueuetyException('The app is closing, so no more jobs are started.');
    if (!setup.flush) {
      const queues = setup.queues ? printable(setup.queues.join(', ')) : 'every queue';
      const { length } = this.registry.names;
      this.log.log(
        `Working ${queues}, ${describeSlots(slotsOf(setup.concurrency, setup.queues))} at a time, with ${length} ${length === 1 ? 'handler' : 'handlers'}`,
      );
    }
    // Its log lines and queries do not belong to the request that called `flush`.
    const worker = this.enter(() => new Worker(this, setup).start());
    const forget = (): boolean => this.workers.delete(worker);
    this.workers.set(worker, undefined);
    worker.done.then(forget, forget);
    return worker;
  }

  /** A signal and the app's close may both ask. `shutdownTimeout` counts from the first. */
  async stopWorker(worker: Worker): Promise<void> {
    if (this.workers.has(worker)) this.workers.set(worker, this.workers.get(worker) ?? worker.stop());
    await this.workers.get(worker);
  }

  async flush(setup: WorkerSetup): Promise<number> {
    await this.open();
    return this.flushTurns.runExclusive(() => this.startWorker({ ...setup, flush: true }).done);
  }

  async drain(): Promise<void> {
    this.isDraining = true;
    this.waiters.endWatches();
    await Promise.all([...this.workers.keys()].map((worker) => this.stopWorker(worker)));
  }

  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private async shutDown(): Promise<void> {
    await this.drain();
    await this.storeLastDispatches();
    this.waiters.close();
    unbindApp(this);
    await endsWithin(LAST_WRITE_MS, this.metrics.write());
    this.metering?.unsubscribe();
    await this.store.close();
    this.jobLog.flush();
    this.events$.complete();
  }

  /** A hook that nobody awaits may make its dispatches one after another. */
  private async storeLastDispatches(): Promise<void> {
    const deadline = performance.now() + LAST_DISPATCHES_MS;
    let before: number;
    do {
      before = this.dispatchCount;
      await setImmediate();
      await this.dispatcher.idle();
    } while (this.dispatchCount > before && performance.now() < deadline);
  }

  private async boot(): Promise<void> {
    this.refuseRivalOptions();
    await this.registry.explore();
    if (this.configuration.worker) refuseIsolatedHandlers(this.registry, this.configuration.worker);
    const telemetry = await startOpenTelemetry(this.events$, this.store);
    this.dispatcher.drafts.tracing = telemetry?.tracing;
    this.metering = telemetry?.metering;
    this.registry.enforce(() => this.schedules.declared());
    for (const entry of this.settings.middleware)
      if (typeof entry === 'function') this.registry.injector.ofClass(entry);
    await this.dispatcher.prepare();
    this.log.log(`Keeping jobs in ${printable((await this.store.driver()).description)}`);
  }

  /** An app has one engine, so all but one set of options would be dropped without a word. */
  private refuseRivalOptions(): void {
    const [first, ...others] = this.registry.injector.providers.filter(({ token }) => token === OPTIONS);
    if (others.every(({ instance }) => isDeepStrictEqual(instance, first!.instance))) return;
    throw new InvalidInputException(
      'QueuetyModule.forRoot() is imported more than once, with different options. It is global: keep one.',
    );
  }

  private appDataSource(): DataSource | undefined {
    const provider = this.registry.injector.providers.find(({ token }) => token === DataSource);
    if (provider && !(provider.instance as Partial<DataSource> | null)?.options) {
      throw new QueuetyException(
        "Queuety was used before the app's DataSource had been made. Dispatch from onModuleInit or later.",
      );
    }
    return provider?.instance as DataSource | undefined;
  }
}
