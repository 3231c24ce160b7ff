import type { Observable } from 'rxjs';
import type { Duration } from './duration.js';
import type { Class } from './job-middleware.js';
import type { Priority } from './priority.js';

/** A handler, or an instance of a job class. */
export type Runnable = { handle(payload: never, context: never): unknown };

/** What its `handle` comes to. */
export type ResultOf<H extends { handle(...args: never[]): unknown }> =
  Awaited<ReturnType<H['handle']>> extends Observable<infer Value> ? Value : Awaited<ReturnType<H['handle']>>;

/** A handler's name or its class. */
export type HandlerRef = string | Class<Runnable>;

/** A job's id, or the latest job of that handler with that unique or debounce key. */
export type JobRef = number | { handler: HandlerRef; key: string | number };

export interface UniqueOptions {
  /** Keeps the key after the job has completed, until this long after the dispatch, even if the job is purged. */
  for?: Duration;
}

/** What a dispatch has done. */
export interface DispatchOutcome {
  id: number;
  /** It is false if an earlier job had the unique or debounce key, and `id` is then that job's. */
  isNew: boolean;
}

export interface JobDescription {
  handler: HandlerRef;
  payload?: unknown;
  queue?: string;
  priority?: Priority;
  delay?: Duration | Date;
  maxAttempts?: number;
  /** `true` to go by the payload, or a key. */
  unique?: boolean | string | number | ({ key?: string | number } & UniqueOptions);
  tags?: readonly string[];
  metadata?: unknown;
  fairBy?: string | number;
  orderedBy?: string | number;
  expiresIn?: Duration | Date;
  costUnits?: number;
  /** For the job and all of its descendants together. */
  maxCostUnits?: number;
  concurrencyGroup?: string | number;
  concurrencyLimit?: number;
  rateLimit?: readonly [max: number, window: Duration] | { max: number; window: Duration };
}
