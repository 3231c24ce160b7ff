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

export interface WorkerOptions {
  /** In strict order: the first is emptied first. The default is every queue, taking turns. */
  queues?: readonly string[];
  /** The shards to serve, from one set of slots. The default is all of them. */
  shards?: readonly string[];
  /** How many jobs each process runs at once: a number, or a number for each queue. The default is 10. */
  concurrency?: Concurrency;
  /** Claim once, run that, and stop. */
  once?: boolean;
  /** Run this many supervised child processes. */
  workers?: number;
  /** How long running jobs get to finish at a shutdown. The default is 25 seconds. */
  shutdownTimeout?: Duration;
  /** Stop after this many attempts. */
  maxJobs?: number;
  /** In MiB. Claim nothing near it; under `runWorker`, also stop at it, and replace an isolated process that reaches it. */
  maxMemory?: number;
  /** The most `costUnits` that this worker runs at once. */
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

/** Runs the jobs on a worker's queues that have no handler in this app. `context.name` is the job's name. */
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

/** The options of a worker inside the app, which starts no processes. */
export interface AppWorkerOptions extends Omit<WorkerOptions, 'workers' | 'isolatedProcesses'> {
  /** Runs the jobs on `queues` that have no handler in this app, whatever their names. */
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
