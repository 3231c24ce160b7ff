import { Inject, Injectable } from '@nestjs/common';
import { defer, Observable, switchMap } from 'rxjs';
import type {
  DeleteOptions,
  ListOptions,
  PurgeOptions,
  RescheduleOptions,
  UpdateOptions,
} from '../admin/job-admin.js';
import type { LimitRecord } from '../admin/limit-admin.js';
import type { QueueSummary } from '../admin/queue-summaries.js';
import type { AuditOptions, AuditPage } from '../core/audit-entry.js';
import { checkName, shapeOf } from '../core/checks.js';
import type { Duration } from '../core/duration.js';
import { type RekeyResult } from '../core/encryption.js';
import type { EraseOptions } from '../core/erasure.js';
import type { EventContract, EventInput, EventRef, OneOrMore, WithoutData } from '../core/event-contract.js';
import type { QueuetyEvent } from '../core/events.js';
import { InvalidInputException } from '../core/exceptions.js';
import type {
  AnyValue,
  FirstKnown,
  InputFor,
  ResultFor,
  StoredResult,
  TypedHandler,
  WithoutPayload,
} from '../core/handler-types.js';
import type { JobContract } from '../core/job-contract.js';
import type { JobFilter } from '../core/job-filter.js';
import type { CheckedJobs, HandlerRef, JobList, JobRef } from '../core/job-item.js';
import type { BatchRecord, JobPage, JobRecord, JobUpdate, QueueStats } from '../core/job-record.js';
import { DEFAULT_SHARD } from '../core/shards.js';
import type { PayloadSchema } from '../core/standard-schema.js';
import type { SendOptions, StepRecord } from '../core/steps.js';
import type { StreamChunk, StreamOptions } from '../core/stream.js';
import { currentApp, runInApp, someApp } from '../dispatch/app-binding.js';
import { copyJob, type CopyOptions } from '../dispatch/copy-job.js';
import { dispatchSync } from '../dispatch/dispatch-sync.js';
import { PendingBatch } from '../dispatch/pending-batch.js';
import type { PendingChain } from '../dispatch/pending-chain.js';
import type { PendingJob } from '../dispatch/pending-job.js';
import { publish, type PublishOptions } from '../dispatch/publisher.js';
import type { SubscriberRecord } from '../dispatch/subscriptions.js';
import type {
  GivenPayload,
  RegisteredPayload,
  Registrable,
  TypedConfig,
} from '../handlers/contract-types.js';
import type { Job } from '../handlers/job.js';
import type { LimitTarget } from '../limits/limit-target.js';
import type { AnyPayload } from '../limits/rate-limit.js';
import { RateLimiter } from '../limits/rate-limiter.js';
import type { ScheduleFor } from '../schedules/schedule-options.js';
import type { ScheduleRecord } from '../schedules/schedules.js';
import { rekey } from '../store/rekey/rekey.js';
import type { HandlerMetrics } from '../telemetry/metrics.js';
import type { AppTransaction } from '../transactions/join-transaction.js';
import type { ResultOptions } from '../waiting/waiters.js';
import {
  type AppWorkerOptions,
  checkAppWorker,
  type CheckedWorkerOptions,
  WORKER_OPTIONS,
  type WorkerOptions,
} from '../worker/common/worker-options.js';
import { refuseIsolatedHandlers } from '../worker/run/isolated-jobs.js';
import { type RunningWorker, startInApp } from './app-worker.js';
import type { Engine } from './engine.js';
import type { Shard } from './shard.js';
import { ENGINE } from './tokens.js';

const { queues, shards, concurrency } = WORKER_OPTIONS;
const checkFlushOptions = shapeOf({ queues, shards, concurrency });

const instances = new WeakMap<Engine, Queuety>();

function instanceFor(engine: Engine): Queuety {
  if (!instances.has(engine)) instances.set(engine, new Queuety(engine));
  return instances.get(engine)!;
}

/** Dispatches jobs, and looks at and steers the queue. */
@Injectable()
export class Queuety {
  /** What happens to jobs in this process. */
  readonly events$: Observable<QueuetyEvent>;
  /** Missing on the instance that Nest injects. */
  private named: Shard | undefined;

  /** @internal */
  constructor(@Inject(ENGINE) private readonly engine: Engine) {
    // An event is emitted in the context of some job or request, which no subscriber may read or change.
    this.events$ = new Observable((subscriber) =>
      (this.named ?? engine).events$.subscribe({
        next: (event) =>
          engine
            .shard(event.shard ?? DEFAULT_SHARD)
            .enter(
              () => subscriber.next(event),
              'id' in event ? { id: event.id, handler: event.handler } : undefined,
            ),
        complete: () => engine.shard(DEFAULT_SHARD).enter(() => subscriber.complete()),
      }),
    );
  }

  /** For code that Nest does not inject: the `Queuety` of the running job's app, or else of the newest open app. It throws if none is open. */
  static current(): Queuety {
    return instanceFor(currentApp() as Engine);
  }

  /** Resolves to the same once that app has booted, after every `onModuleInit`. If no app is open, it waits for the next. */
  static async booted(): Promise<Queuety> {
    const engine = (await someApp()) as Engine;
    await engine.booted;
    return instanceFor(engine);
  }

  private get own(): Shard {
    return this.named ?? this.engine.shard();
  }

  /**
   * Returns a `Queuety` for one of the module's `shards`, or for `'default'`. The injected `Queuety` uses the shard of
   * the job that is running, and the default shard outside a job.
   */
  shard(name: string): Queuety {
    const queuety = new Queuety(this.engine);
    queuety.named = this.engine.shard(checkName(name, "A shard's name"));
    return queuety;
  }

  /** Stores a job, given as an instance of a job class or by its handler's name. Await it for the id, once its options are set. */
  dispatch<J extends Job | string>(job: J): PendingJob<StoredResult<J>>;
  /** Stores a job whose contract or handler takes no payload. */
  dispatch<Handler extends TypedHandler>(
    handler: string | WithoutPayload<Handler>,
  ): PendingJob<StoredResult<Handler>>;
  /** Stores a job. With a contract or a class, the compiler checks the payload and knows the result. */
  dispatch<Handler extends TypedHandler>(
    handler: string | Handler,
    payload: InputFor<Handler>,
  ): PendingJob<StoredResult<Handler>>;
  dispatch(target: unknown, payload?: unknown): PendingJob {
    return this.own.dispatch(target, payload);
  }

  /** Calls `handle` here and now, with no row, worker or middleware. Errors reach the caller. */
  dispatchSync<J extends Job | string>(job: J): Promise<ResultFor<J>>;
  /** Calls `handle` here and now, for a contract or a handler that takes no payload. */
  dispatchSync<Handler extends TypedHandler>(
    handler: string | WithoutPayload<Handler>,
  ): Promise<ResultFor<Handler>>;
  /** Calls `handle` here and now, with no row, worker or middleware. Errors reach the caller. */
  dispatchSync<Handler extends TypedHandler>(
    handler: string | Handler,
    payload: InputFor<Handler>,
  ): Promise<ResultFor<Handler>>;
  dispatchSync(target: unknown, payload?: unknown): Promise<unknown> {
    const { name, dispatcher } = this.own;
    return runInApp(this.engine, name, () => dispatchSync(dispatcher, name, target, payload));
  }

  /** Stores all of the jobs or none, and gives their ids in order. */
  batch<Items extends JobList<Job>>(
    items: CheckedJobs<Items>,
    options?: { manager?: AppTransaction | null },
  ): Promise<number[]> {
    return this.own.dispatcher.batch(items, options);
  }

  /** Jobs that run one after another. Nothing is stored until `dispatch()`. */
  chain<Items extends JobList<Job>>(links: CheckedJobs<Items>): PendingChain {
    return this.own.chain(() => links);
  }

  /** Jobs that are counted together, with callbacks. Nothing is stored until `dispatch()`. */
  createBatch<Items extends JobList<Job>>(jobs: CheckedJobs<Items>): PendingBatch {
    return new PendingBatch(this.own.dispatcher, jobs);
  }

  /** Waits for a job, from any process, and gives what its handler has returned. */
  async result<Result = unknown, Handler extends TypedHandler = TypedHandler>(
    job: JobRef<Handler>,
    options?: ResultOptions,
  ): Promise<FirstKnown<StoredResult<Handler>, Result>> {
    const { waiters, admin } = this.own;
    return waiters.result(await admin.idOf(job), options) as Promise<never>;
  }

  /** Gives the job's state at once and at every change that it sees, and completes when the job has ended. */
  watch(job: JobRef): Observable<JobUpdate> {
    const { waiters, admin } = this.own;
    return defer(() => admin.idOf(job)).pipe(switchMap((id) => waiters.watch(id)));
  }

  /** Gives every chunk that the job emits, in order and from any process, and completes when the job has ended. */
  stream<Data = unknown>(job: JobRef, options?: StreamOptions): Observable<StreamChunk<Data>> {
    const { waiters, admin } = this.own;
    return defer(() => admin.idOf(job)).pipe(switchMap((id) => waiters.stream(id, options))) as Observable<
      StreamChunk<Data>
    >;
  }

  /** Gives a job an event for its `waitFor`. It is kept until a wait takes it. */
  send<Event extends EventContract>(job: JobRef, event: string | WithoutData<Event>): Promise<void>;
  /** Gives a job an event for its `waitFor`. With a contract, the compiler and the schema check the data. */
  send<Event extends EventContract>(
    job: JobRef,
    event: string | Event,
    data: EventInput<Event>,
    options?: SendOptions,
  ): Promise<void>;
  send(job: JobRef, event: unknown, data?: unknown, options?: object): Promise<void> {
    return this.own.dispatcher.send(job, event, data, options);
  }

  /** Stores a job for each of the event's subscribers, all or none, and returns their ids. */
  publish<Event extends EventContract>(event: string | WithoutData<Event>): Promise<number[]>;
  /** Stores a job for each of the event's subscribers, all or none. With a contract, the compiler and the schema check the data. */
  publish<Event extends EventContract>(
    event: string | Event,
    data: EventInput<Event>,
    options?: PublishOptions,
  ): Promise<number[]>;
  publish(event: unknown, data?: unknown, options?: PublishOptions): Promise<number[]> {
    const { dispatcher, subscriptions } = this.own;
    return publish(dispatcher, subscriptions, event, data, options);
  }

  /** The subscribers of all apps on this queue, by event and handler. */
  subscribers(): Promise<SubscriberRecord[]> {
    return this.own.subscriptions.list();
  }

  /** Drops a subscriber whose handler has been deleted from the code, without waiting the 30 days. */
  async unsubscribe(event: EventRef, handler: HandlerRef): Promise<void> {
    const { dispatcher, subscriptions } = this.own;
    await subscriptions.remove(event, dispatcher.drafts.nameOf(handler));
  }

  /** Dispatches a new job with the handler, settings, tags and payload of a stored job, and returns its id. */
  copy<Handler extends TypedHandler>(
    job: JobRef<Handler>,
    options?: CopyOptions<InputFor<Handler>>,
  ): Promise<number> {
    const { dispatcher, store } = this.own;
    return copyJob(dispatcher, store, job, options);
  }

  /** The job's durable calls in their order, each with its result or its error. */
  steps(job: JobRef): Promise<StepRecord[]> {
    return this.own.admin.steps(job);
  }

  findBatch(id: number): Promise<BatchRecord | null> {
    return this.own.admin.findBatch(id);
  }

  /** Cancels the jobs that have not started. */
  cancelBatch(id: number): Promise<void> {
    return this.own.admin.cancelBatch(id);
  }

  /** Does what `@QueuetyHandler` does, for a function or for a class without the decorator. A running worker takes it up. */
  register<
    Contract extends JobContract = JobContract,
    Schema extends PayloadSchema = PayloadSchema,
    On extends OneOrMore<EventRef> = string,
    Own = AnyPayload,
    Returned extends AnyValue | PromiseLike<AnyValue> = AnyValue,
    H = unknown,
  >(
    name: string | Contract,
    handler: Registrable<GivenPayload<Contract, Schema, On>, ResultFor<Contract>, Own, Returned, H>,
    config?: TypedConfig<RegisteredPayload<GivenPayload<Contract, Schema, On>, Own, H>, Contract, Schema, On>,
  ): void;
  register(name: unknown, handler: unknown, config?: unknown): void {
    this.engine.registry.register(name, handler, config);
  }

  /** Removes a handler that `register` has added, with its subscriptions. Its running jobs finish, and its pending jobs stay. */
  unregister(name: string | JobContract): void {
    this.engine.registry.unregister(name);
  }

  /** The queue of each of this app's handlers whose config names one, by the handler's name. */
  handlerQueues(): ReadonlyMap<string, string> {
    return this.engine.registry.queues;
  }

  /** Stores a schedule, or replaces the one with this name. */
  schedule<Handler extends TypedHandler>(name: string, options: ScheduleFor<Handler>): Promise<void> {
    return this.own.schedules.save(name, options);
  }

  unschedule(name: string): Promise<void> {
    return this.own.schedules.delete(name);
  }

  /** Also for a decorator's schedule. The pause outlasts deploys. */
  pauseSchedule(name: string): Promise<void> {
    return this.own.schedules.setPaused(name, true);
  }

  /** The ticks that were missed make no job. */
  resumeSchedule(name: string): Promise<void> {
    return this.own.schedules.setPaused(name, false);
  }

  /** Dispatches the schedule's job now, and gives its id. The ticks stay as they are. */
  runSchedule(name: string): Promise<number> {
    return this.own.schedules.run(name);
  }

  /** Soonest first. */
  schedules(): Promise<ScheduleRecord[]> {
    return this.own.schedules.list();
  }

  /** The limits that workers declare, that jobs use now, or that have been overridden. */
  limits(): Promise<LimitRecord[]> {
    return this.own.limits.list();
  }

  /** Beats the code's own number on all workers, until it is set to `null`. 0 holds every job. */
  async setLimit(target: LimitTarget<string | JobContract>, max: number | null): Promise<void> {
    await this.own.limits.set(target, max);
  }

  /** The actions from the dashboard and the command line, newest first. They are kept for 365 days. */
  audit(options?: AuditOptions): Promise<AuditPage> {
    return this.own.audit.list(options);
  }

  rateLimiter(): RateLimiter {
    return new RateLimiter(this.own.store);
  }

  /** Starts a worker in this process, which runs until it is closed or the app is. */
  work(options: AppWorkerOptions = {}): RunningWorker {
    const checked = checkAppWorker(options, 'work');
    refuseIsolatedHandlers(this.engine.registry, checked);
    return startInApp(this.engine, this.withShards(checked));
  }

  /** Works in this process until nothing is due or running, and gives the number of attempts made. */
  async flush(options: Pick<WorkerOptions, 'queues' | 'shards' | 'concurrency'> = {}): Promise<number> {
    return this.engine.flush(this.withShards(checkFlushOptions(options, 'flush')));
  }

  find(job: JobRef): Promise<JobRecord | null> {
    return this.own.admin.find(job);
  }

  /** Newest first, unless `order` is `'oldest'`. */
  list(options?: ListOptions): Promise<JobPage> {
    return this.own.admin.list(options);
  }

  count(filter?: JobFilter): Promise<number> {
    return this.own.admin.count(filter);
  }

  /** Every queue that has jobs or is paused, by name. */
  queues(): Promise<QueueSummary[]> {
    return this.own.admin.queues();
  }

  stats(queue?: string): Promise<QueueStats> {
    return this.own.admin.stats(queue);
  }

  /** For each handler, over the last `window`. The default is an hour. */
  metrics(window?: Duration): Promise<HandlerMetrics[]> {
    return this.own.metrics.read(window);
  }

  /** Gives a buried job one more run, and the buried children that it waits for. For a job whose undo has failed, it runs that undo again. */
  retry(job: JobRef): Promise<void> {
    return this.own.admin.retry(job);
  }

  retryBuried(filter?: JobFilter): Promise<number> {
    return this.own.admin.retryBuried(filter);
  }

  bury(job: JobRef): Promise<void> {
    return this.own.admin.stop(job, 'buried');
  }

  /** Also aborts the signal of a running job, and cancels its descendants and the jobs that wait on it. A worker then undoes its steps. */
  cancel(job: JobRef): Promise<void> {
    return this.own.admin.stop(job, 'cancelled');
  }

  /** Cancels the pending and processing jobs that match, and gives their number. It refuses an empty filter. */
  cancelAll(filter: JobFilter): Promise<number> {
    return this.own.admin.cancelAll(filter);
  }

  /** Changes a pending job. No attempt is used, and no hook fires. */
  reschedule(job: JobRef, options: RescheduleOptions): Promise<void> {
    return this.own.admin.reschedule(job, options);
  }

  /** Changes a job's payload or progress, or adds a line to its log, in any status. A running attempt keeps its old payload. */
  update<Handler extends TypedHandler>(
    job: JobRef<Handler>,
    options: UpdateOptions<InputFor<Handler>>,
  ): Promise<void> {
    return this.own.admin.update(job, options);
  }

  /**
   * For an app with priority numbers of its own, which it maps to the four priorities. Returns the queue's stored numbers
   * in ascending order, after adding `number` if it is new and the scale has fewer than four.
   */
  priorityScale(queue: string, number?: number): Promise<number[]> {
    return this.own.admin.priorityScale(queue, number);
  }

  /**
   * Cancels and deletes the jobs with the tag, and deletes the schedules and batch callbacks that have it. Returns the number
   * of jobs. If something has to stay for now, it throws an `EraseIncompleteException`, and can be called again.
   */
  erase(options: EraseOptions): Promise<number> {
    return this.own.admin.erase(options);
  }

  /** Refuses a job that has steps to undo, unless `force` is given. */
  delete(job: JobRef, options?: DeleteOptions): Promise<void> {
    return this.own.admin.stop(job, 'deleted', options);
  }

  purge(options?: PurgeOptions): Promise<number> {
    return this.own.admin.purge(options);
  }

  /** Encrypts all stored data with the first key, beside running workers. When it is done, the older keys can be removed. */
  rekey(): Promise<RekeyResult> {
    return rekey(this.own.store);
  }

  /** Takes back the jobs of lost workers now, and gives their number. */
  recover(): Promise<number> {
    return this.own.admin.recover();
  }

  pause(queue: string): Promise<void> {
    return this.own.admin.setPaused(queue, true);
  }

  resume(queue: string): Promise<void> {
    return this.own.admin.setPaused(queue, false);
  }

  /** The worker of a named shard serves only that shard. */
  private withShards(options: CheckedWorkerOptions): CheckedWorkerOptions {
    if (!this.named) return options;
    if (!options.shards) return { ...options, shards: [this.named.name] };
    throw new InvalidInputException(
      'The shards option is for the injected Queuety. The one from shard() serves only its own shard.',
    );
  }
}
