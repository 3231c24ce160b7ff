import {
  type Check,
  checkBoolean,
  checkCount,
  checkFunction,
  checkName,
  listOf,
  required,
  shapeOf,
} from '../../core/checks.js';
import { distinct } from '../../core/collections.js';
import { checkConcurrency, type Concurrency } from '../../core/concurrency.js';
import { checkDuration, type Duration } from '../../core/duration.js';
import { InvalidInputException } from '../../core/exceptions.js';
import { type Handler, HANDLER_SETTINGS, type HandlerConfig } from '../../handlers/handler.js';

/**
 * How a worker runs. Under `runWorker`, a flag on the command line overrides the option of the same name.
 *
 * @example
 * void runWorker(AppModule, { queues: ['emails', 'default'], concurrency: 20, shutdownTimeout: '50s' });
 */
export interface WorkerOptions {
  /**
   * The queues to take jobs from, in strict order: a busy queue keeps the queues after it waiting, unless they have
   * slots of their own in `concurrency`. By default the worker serves every queue, and the queues take turns. The flag
   * is `--queue=a,b`.
   */
  queues?: readonly string[];
  /**
   * The shards to serve. The default is all of them. The flag is `--shard=a,b`.
   *
   * `concurrency`, `maxJobs`, `maxCostUnits` and `isolatedProcesses` count over all shards together. Shards with waiting
   * jobs take turns at the free slots, so priorities and the order of `queues` hold only within a shard. One shard claims
   * at a time, so a distant server slows the claims of the others. If a server hangs in the middle of a claim, the other
   * shards wait for it once, for about a quarter of a second. Behind a pooler such as PgBouncer, a worker keeps one more
   * client connection for each shard, which is mostly idle.
   */
  shards?: readonly string[];
  /**
   * How many jobs each process runs at once: a number, or a number for each queue. The default is 10. A worker holds
   * payloads of up to a sixteenth of its heap's limit, so it runs fewer jobs at once if their payloads are very large.
   *
   * `failed` hooks and undos run beside the jobs. Each handler may run as many of them as the largest of these numbers.
   *
   * A worker with short jobs also claims the jobs for the slots that will come free in the next 20 to 75 ms. Those show
   * as `processing`. It hands them back without using an attempt after 100 ms, or when it learns of a more urgent job. An
   * urgent job from another process can wait behind them for that long. A job's last attempt is not claimed ahead, unless
   * its handler has `rerunsAfterCrash`, because a crash would bury the job before it had started.
   */
  concurrency?: Concurrency;
  /**
   * Claims jobs once, up to `concurrency` of them, runs those and stops. The worker also stops if no job can run. It
   * first recovers the jobs of lost workers, and spends a moment on purging old jobs at the end. The default is `false`.
   */
  once?: boolean;
  /**
   * Makes the process a supervisor of this many copies of itself, each with its own `concurrency` and `maxMemory`. The
   * supervisor does not boot the app. By default there is no supervisor.
   *
   * A child that ends is started again, after a wait of up to 5 seconds if it keeps crashing. Its running jobs are
   * recovered at once by another child, or else by the next child to boot. Pending jobs whose limits it was just working
   * out wait for up to 10 seconds. If a child fails before any has booted, none is started again, and the exit code is 1.
   * The children shut down cleanly when the supervisor gets SIGTERM or SIGINT, and also if it dies.
   */
  workers?: number;
  /**
   * How long running jobs get to finish at a shutdown. The default is 25 seconds.
   *
   * After that, their signals are aborted, and they become `pending` again without using an attempt. A job with
   * `maxAttempts` 1 is buried instead, unless its handler has `rerunsAfterCrash`. Give the process some seconds more than
   * this before it is killed.
   */
  shutdownTimeout?: Duration;
  /** Stops the worker after this many attempts, once its running jobs have finished. By default there is no limit. */
  maxJobs?: number;
  /**
   * A limit on the process's resident memory, in MiB. By default there is none. Above 90% of it, the worker takes one
   * job at a time. Under `runWorker`, the worker also stops when a job has taken it to the limit, and replaces a child
   * process for isolated jobs that reaches the limit.
   */
  maxMemory?: number;
  /**
   * The most `costUnits` that this worker runs at once. By default there is no limit. An idle worker always takes one
   * job, whatever it costs. With several shards, a job that needs most of the units can wait for as long as other shards
   * keep the worker busy with light jobs.
   */
  maxCostUnits?: number;
  /** The most child processes for jobs with `isolate`. The default is the number of cores. */
  isolatedProcesses?: number;
}

export const WORKER_OPTIONS = {
  queues: (value: unknown, label: string) => distinct(listOf(checkName)(value, label)),
  shards: (value: unknown, label: string) => distinct(listOf(checkName)(value, label)),
  concurrency: checkConcurrency,
  once: checkBoolean,
  workers: checkCount,
  shutdownTimeout: checkDuration,
  maxJobs: checkCount,
  maxMemory: checkCount,
  maxCostUnits: checkCount,
  isolatedProcesses: checkCount,
};

/**
 * Runs the jobs on a worker's queues that have no handler in this app. `context.name` is the job's name. A `rateLimit`
 * counts each name separately, unless it has a fixed `key`.
 *
 * A dispatch must name the queue. Until such a worker has started once, each of its jobs costs one more write, unless
 * the dispatch has `.forFallback()`, or `forFallback: true` in a list.
 *
 * A handler of this app still gets the jobs with its name, unless its config names a queue that the worker does not
 * serve. `queuety.handlerQueues()` returns each handler's queue.
 *
 * @example
 * queuety.work({
 *   queues: ['forward'],
 *   fallback: { handle: (payload, { name }) => console.log(name, payload), maxAttempts: 5 },
 * });
 * await queuety.dispatch('order.paid', { id: 7 }).onQueue('forward');
 */
export interface FallbackHandler
  extends
    Pick<Handler, 'handle'>,
    Pick<HandlerConfig, 'maxAttempts' | 'backoff' | 'timeout' | 'rateLimit' | 'rerunsAfterCrash'> {}

const { maxAttempts, backoff, timeout, rateLimit, rerunsAfterCrash } = HANDLER_SETTINGS;
const checkFallbackKeys = shapeOf({
  handle: checkFunction<Function>,
  maxAttempts,
  backoff,
  timeout,
  rateLimit,
  rerunsAfterCrash,
});

function checkFallback(value: unknown, label: string) {
  const fallback = checkFallbackKeys(value, label);
  return { ...fallback, handle: required(fallback.handle, `${label}.handle`) };
}

export type CheckedFallback = ReturnType<typeof checkFallback>;

const checkWorkerOptions = shapeOf({ ...WORKER_OPTIONS, fallback: checkFallback });

/** `shutdownTimeout` is in milliseconds here. */
export type CheckedWorkerOptions = ReturnType<typeof checkWorkerOptions>;

/**
 * The options of a worker inside the app, for the module's `worker` option and for `queuety.work()`. Such a worker never
 * ends the process or starts another: `maxJobs` and `once` stop only the worker, and `maxMemory` only holds back new jobs.
 */
export interface AppWorkerOptions extends Omit<WorkerOptions, 'workers' | 'isolatedProcesses'> {
  /**
   * Runs the jobs on `queues` that have no handler in this app, whatever their names. That includes jobs that are meant
   * for the handlers of other apps, so give the worker queues of its own.
   *
   * @throws InvalidInputException if `queues` is missing.
   */
  fallback?: FallbackHandler;
}

export const checkAppWorker: Check<CheckedWorkerOptions> = (value, label) => {
  const options = checkWorkerOptions(value, label);
  const starter = (['workers', 'isolatedProcesses'] as const).find((name) => options[name]);
  if (starter)
    throw new InvalidInputException(`${label}.${starter} starts processes, which only runWorker can do.`);
  if (options.fallback && !options.queues)
    throw new InvalidInputException(
      `${label}.fallback needs queues, or it would take the jobs of every other app.`,
    );
  return options;
};

export const DEFAULT_SHUTDOWN_MS = 25_000;
