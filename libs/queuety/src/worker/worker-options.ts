import { checkBoolean, checkCount, checkName, listOf, shapeOf } from '../core/checks.js';
import { distinct } from '../core/collections.js';
import { checkDuration, type Duration } from '../core/duration.js';

export interface WorkerOptions {
  /** In strict order: the first is emptied first. The default is every queue, taking turns. */
  queues?: readonly string[];
  /** How many jobs run at once. The default is 10. */
  concurrency?: number;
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
  concurrency: checkCount,
  once: checkBoolean,
  workers: checkCount,
  shutdownTimeout: checkDuration,
  maxJobs: checkCount,
  maxMemory: checkCount,
  maxCostUnits: checkCount,
  isolatedProcesses: checkCount,
};

export const checkWorkerOptions = shapeOf(WORKER_OPTIONS);

/** `shutdownTimeout` is in milliseconds here. */
export type CheckedWorkerOptions = ReturnType<typeof checkWorkerOptions>;

export const DEFAULT_CONCURRENCY = 10;
export const DEFAULT_SHUTDOWN_MS = 25_000;
