import type { Concurrency, QueuetyOptions, RunningWorker } from 'queuety';
import type { ModelDatabase } from './harness/database.js';
import { Process } from './harness/process.js';
import type { Random } from './harness/random.js';
import type { Time } from './harness/time.js';
import type { History } from './history.js';
import { Neighbour } from './neighbour.js';
import type { Plan } from './plan.js';
import { KEYS_BY_DEPLOY } from './rotation.js';
import { BUDGETS, concurrencyWithin } from './workload/catalog.js';
import { Generator } from './workload/generator.js';
import { handlersFor } from './workload/handlers.js';

/** Long enough for a heartbeat, a poll, a look for lost workers and most other chores. */
export const LONG_TICK_MS = 2000;

/** The processes of one seed, and the passing of time for them. */
export class World {
  readonly generator: Generator;
  readonly time: Time;
  readonly neighbour: Neighbour;
  /** The last is in use. An earlier one stays open for its streams' readers, and writes nothing. */
  private readonly dispatchers: Process[] = [];
  /** How often the processes have been replaced with ones that have other keys. */
  deploys = 0;
  /** How many moves have been made. */
  moves = 0;
  /** The latest of the additional workers that have the fallback. */
  private forwarder: Process | undefined;
  /** All that have ever started. */
  readonly workers: Process[] = [];
  /** Each worker's `concurrency` over time, and the way to change it if `work()` has started the worker. */
  readonly slots = new Map<
    Process,
    { running?: RunningWorker; queues?: string[]; changes: { order: number; concurrency: Concurrency }[] }
  >();

  constructor(
    readonly database: ModelDatabase,
    readonly plan: Plan,
    readonly random: Random,
    readonly history: History,
    shardRandom: Random,
  ) {
    this.time = history.time;
    this.generator = new Generator(random, history, plan.odds, plan.fallback);
    this.neighbour = new Neighbour(this, shardRandom);
  }

  get dispatcher() {
    return this.dispatchers.at(-1)!;
  }

  get queuety() {
    return this.dispatcher.queuety;
  }

  get runningWorkers() {
    return this.workers.filter(({ state }) => state === 'running');
  }

  async start() {
    await this.startDispatcher();
    if (!this.plan.workersStartLate) await this.replaceWorkers();
  }

  /** A rolling deploy with the next keys. The old workers shut down while the new ones work. */
  async deploy() {
    this.history.note(`deploy ${++this.deploys} changes the encryption keys`);
    await this.time.settle();
    await this.startDispatcher();
    for (const worker of this.runningWorkers) void worker.stop();
    await this.replaceWorkers();
  }

  /** Starts workers until the seed has its number of them. */
  async replaceWorkers() {
    const { workers, fallback } = this.plan;
    const countUsual = () => this.runningWorkers.filter((each) => each !== this.forwarder).length;
    while (countUsual() < workers && !this.history.isAborted)
      await this.startWorker(fallback?.layout === 'all');
    const needsForwarder = fallback && fallback.layout !== 'all' && this.moves >= fallback.firstMove;
    while (needsForwarder && this.forwarder?.state !== 'running' && !this.history.isAborted)
      this.forwarder = await this.startWorker(true);
    await this.time.settle();
  }

  /** Moves the time. The processes then work until `time.settle()` resolves. */
  jump(ms: number) {
    for (const process of [...this.dispatchers, ...this.workers]) process.calls = { reads: 0, writes: 0 };
    this.time.jump(ms);
  }

  async tick(ms: number) {
    this.jump(ms);
    await this.time.settle();
  }

  /** Lets the time pass until the work has ended, and until every process waits for a timer. */
  async finish<T>(work: T | Promise<T>): Promise<T> {
    let hasEnded = false;
    const ending = Promise.allSettled([work]).then(() => (hasEnded = true));
    await this.time.settle();
    for (let ms = 50; !hasEnded; ms = LONG_TICK_MS) {
      if (this.history.isAborted) throw new Error('The seed cannot go on.');
      await this.tick(ms);
    }
    await ending;
    return work;
  }

  /** Reads all jobs into the history. */
  async look() {
    const known = [...this.history.jobs.values()];
    this.history.noteRecords((await this.queuety.list({ limit: 1000 })).items, known);
  }

  /** Ends every process at once, which is quicker than a shutdown and works whatever state they are in. */
  async end() {
    for (const process of [...this.dispatchers, ...this.workers]) process.crash();
    await this.time.settle();
    // Fires the timers that close the last sockets.
    await this.tick(LONG_TICK_MS);
  }

  private startDispatcher() {
    this.dispatchers.push(new Process('the dispatcher', this.history));
    const app = this.plan.dispatcherHasHandlers ? handlersFor(this, this.dispatcher) : {};
    return this.boot(this.dispatcher, app, false);
  }

  private async startWorker(hasFallback: boolean) {
    const { plan, history } = this;
    await this.time.settle();
    const worker = new Process(`w${this.workers.length + 1}`, history);
    this.workers.push(worker);
    history.note(`${worker.name} starts${hasFallback ? ' with the fallback' : ''}`);
    const { providers, middleware, fallback } = handlersFor(this, worker);
    const queues = hasFallback ? plan.fallback!.queues : undefined;
    const concurrency = concurrencyWithin(plan.worker.concurrency, queues);
    const options = { ...plan.worker, concurrency, shutdownTimeout: 1, ...(queues && { queues, fallback }) };
    const isBare = hasFallback && plan.fallback!.layout === 'bare';
    await this.boot(worker, { providers: isBare ? [] : providers, middleware }, !plan.usesWork && options);
    const running = plan.usesWork ? worker.injected.work(options) : undefined;
    this.slots.set(worker, { running, queues, changes: [{ order: 0, concurrency }] });
    return worker;
  }

  private async boot(
    process: Process,
    { providers = [], middleware = [] }: Partial<ReturnType<typeof handlersFor>>,
    worker: QueuetyOptions['worker'],
  ) {
    const options = {
      ...this.neighbour.options,
      ...(this.plan.isEncrypted && { encryption: { keys: KEYS_BY_DEPLOY[this.deploys] } }),
      poolSize: 3,
      backoff: [0.05, 1],
      budgets: BUDGETS,
      maxExecutionTime: '1h',
    };
    await process.boot({ ...options, worker, middleware }, providers, this.neighbour.shardUnderTest);
    if (providers.length > 0) this.history.subscribedAt ??= this.history.now;
  }
}
