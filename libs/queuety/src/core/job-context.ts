import type { Duration } from './duration.js';
import type { RestartOptions, Steps } from './steps.js';

export interface JobContext<Payload = unknown> extends Steps {
  readonly id: number;
  readonly name: string;
  readonly queue: string;
  /** The job's shard, which is `'default'` unless the app has others. */
  readonly shard: string;
  readonly payload: Payload;
  /** What `metadata.capture` or `withMetadata` gave the dispatch, or `undefined`. */
  readonly metadata: unknown;
  /** What `withHeaders` gave this job, or `undefined`. */
  readonly headers: Record<string, unknown> | undefined;
  /** When the job was dispatched, by the database's clock. */
  readonly createdAt: Date;
  /** The name of the published event that this job was made for, or `undefined`. */
  readonly event: string | undefined;
  /** Counts from 1, as `maxAttempts` does. In a workflow it goes back to 1 whenever a call completes. */
  readonly attempt: number;
  readonly maxAttempts: number;
  /** How many of the job's runs were lost with their worker, since it last waited, was released or finished a step. */
  readonly lostRuns: number;
  /** Whether the job has ended, and this run only replays the handler to undo its steps. It is for middleware. */
  readonly isUndoing: boolean;
  /** Aborts at the timeout, when the job is cancelled, and when a shutdown runs out of time. */
  readonly signal: AbortSignal;
  /** Stores any value that a payload could hold. Awaiting it is optional, and it never rejects. */
  progress(value: unknown): Promise<void>;
  /** Keeps a line with the job. */
  log(text: string): void;
  /** Adds a chunk to the job's stream, which `queuety.stream` reads. It returns at once, and takes any value that a payload could hold. */
  emit(chunk: unknown): void;
  /** Forgets the job's steps, and starts the job again with this payload. Write `return context.restart(payload)`. */
  restart(payload: Payload, options?: RestartOptions): Promise<never>;
  /** When `handle` returns, the job goes back to `pending` for this long without using the attempt. */
  release(delay?: Duration): void;
  /** Releases the job, and for as long holds every job that shares one of its rates, or its handler if it has none. */
  throttle(delay: Duration): void;
}
