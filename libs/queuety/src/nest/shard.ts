import { Subject } from 'rxjs';
import { Audit } from '../admin/audit.js';
import { JobAdmin } from '../admin/job-admin.js';
import { LimitAdmin } from '../admin/limit-admin.js';
import type { Clock } from '../core/clock.js';
import type { Announcement, QueuetyEvent } from '../core/events.js';
import type { Log } from '../core/log.js';
import type { Origin } from '../core/origin.js';
import { printable } from '../core/printable.js';
import type { Settings } from '../core/settings.js';
import { DEFAULT_SHARD } from '../core/shards.js';
import type { Tracing } from '../core/tracing.js';
import { type App, runIsolated } from '../dispatch/app-binding.js';
import { Dispatcher } from '../dispatch/dispatcher.js';
import { PendingChain } from '../dispatch/pending-chain.js';
import { PendingJob } from '../dispatch/pending-job.js';
import { Subscriptions } from '../dispatch/subscriptions.js';
import type { Registry } from '../handlers/registry.js';
import { Schedules } from '../schedules/schedules.js';
import { StepWriter } from '../steps/step-writer.js';
import { readMetadata } from '../store/reports/job-records.js';
import type { Store } from '../store/store.js';
import { JobLog } from '../telemetry/job-log.js';
import { logAbout } from '../telemetry/log-about.js';
import { Metrics } from '../telemetry/metrics.js';
import type { Drains } from '../waiting/drains.js';
import { Waiters } from '../waiting/waiters.js';
import type { Runtime } from '../worker/common/runtime.js';

/** What all shards of an app share. */
export interface ShardHost extends App {
  readonly log: Log;
  readonly clock: Clock;
  readonly settings: Settings;
  readonly registry: Registry;
  readonly drains: Drains | undefined;
  /** Whether the app has the `shards` option. */
  readonly isSharded: boolean;
  open(): Promise<void>;
}

/** Ids repeat from shard to shard, so each line says which shard it is about. */
function logOf(log: Log, shard: string): Log {
  const at = (level: keyof Log) => (message: string) => log[level](`[${printable(shard)}] ${message}`);
  return { log: at('log'), warn: at('warn'), error: at('error') };
}

/** One whole queue: its store, and the parts that work on that store. */
export class Shard implements Runtime {
  readonly events$ = new Subject<QueuetyEvent>();
  readonly log: Log;
  readonly clock: Clock;
  readonly settings: Settings;
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
  readonly stepWriter: StepWriter;
  readonly waiters: Waiters;
  readonly admin: JobAdmin;
  readonly limits: LimitAdmin;
  readonly audit: Audit;
  readonly schedules: Schedules;
  readonly subscriptions: Subscriptions;
  readonly metrics: Metrics;
  readonly jobLog: JobLog;
  /** How many jobs this process has stored. */
  dispatchCount = 0;

  constructor(
    readonly name: string,
    readonly store: Store,
    private readonly host: ShardHost,
  ) {
    const { settings, registry } = host;
    ({ settings: this.settings, registry: this.registry, clock: this.clock } = host);
    this.log = host.isSharded ? logOf(host.log, name) : host.log;
    this.jobLog = new JobLog(this.log, (job) => this.logAbout(job));
    this.dispatcher = new Dispatcher(store, registry, settings, this.log);
    this.stepWriter = new StepWriter(store);
    this.waiters = new Waiters(
      { store, localHandlers: () => registry.names, enter: (work) => this.enter(work) },
      host.drains,
    );
    this.limits = new LimitAdmin(store, registry, settings);
    this.admin = new JobAdmin(store, registry, settings, this.dispatcher.drafts, this.limits);
    this.audit = new Audit(store, this.limits, this.log);
    this.schedules = new Schedules(store, registry, this.dispatcher, settings, name === DEFAULT_SHARD);
    this.subscriptions = new Subscriptions(store, registry);
    this.metrics = new Metrics(store);
    store.afterCommit$.subscribe(({ events }) => events.forEach((event) => this.emit(event)));
  }

  get tracing(): Tracing | undefined {
    return this.dispatcher.drafts.tracing;
  }

  open(): Promise<void> {
    return this.host.open();
  }

  logAbout({ id, handler, options }: { id: number; handler: string; options: string | null }): Log {
    return logAbout(
      this.log,
      this.settings.metadata,
      (work) => this.enter(work, { id, handler }),
      () => readMetadata(this.store.vault, { options }),
    );
  }

  emit(event: Announcement): void {
    if (event.type === 'dispatched') this.dispatchCount++;
    this.jobLog.record(event);
    this.metrics.record(event);
    if (!this.events$.observed) return;
    const { options: _options, ...published } = event;
    if (this.host.isSharded) published.shard = this.name;
    this.events$.next(published as QueuetyEvent);
  }

  dispatchesStored(): Promise<void> {
    return this.dispatcher.idle();
  }

  enter<T>(work: () => T, origin?: Origin): T {
    return runIsolated(this.host, this.name, work, origin);
  }

  dispatch<Result>(target: unknown, payload?: unknown): PendingJob<Result> {
    return new PendingJob(this.dispatcher, this.waiters, target, payload);
  }

  chain<Arguments extends unknown[]>(linksFor: (args: unknown[]) => unknown): PendingChain<Arguments> {
    return new PendingChain(this.dispatcher, linksFor);
  }
}
