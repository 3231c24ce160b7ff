import type { Backoff } from './backoff.js';
import type { Duration } from './duration.js';
import type {
  AnyValue,
  Checking,
  FirstKnown,
  InputFor,
  ResultFor,
  Runnable,
  TypedHandler,
} from './handler-types.js';
import type { JobStatus } from './job-record.js';
import type { Priority } from './priority.js';

/** A handler's name, its contract or its class. */
export type HandlerRef = string | TypedHandler;

/**
 * A job's id, or the latest job of that handler with that unique or debounce key. With `queue`, it is the latest job whose
 * unique key has the scope `'queue'`.
 */
export type JobRef<Handler extends TypedHandler = TypedHandler> =
  number | { handler: string | Handler; key: string | number } | { queue: string; key: string | number };

export interface UniqueOptions {
  /** Keeps the key after the job has completed, until this long after the dispatch, even if the job is purged. */
  for?: Duration;
  /** With `'queue'`, the key belongs to the queue that the dispatch names, whatever the handler. The default is `'handler'`. */
  scope?: 'handler' | 'queue';
  /**
   * The statuses in which the earlier, still stored job makes this dispatch a repeat. With it, the time from `for` holds
   * the key in every status. It may be empty if `for` is given.
   */
  while?: readonly JobStatus[];
}

/** What a dispatch has done. */
export interface DispatchOutcome {
  id: number;
  /** It is false if an earlier job had the unique or debounce key, and `id` is then that job's. */
  isNew: boolean;
}

/** One job of a list, with the options of a dispatch. */
export interface JobDescription<Input = unknown> {
  handler: HandlerRef;
  payload?: Input;
  queue?: string;
  priority?: Priority;
  delay?: Duration | Date;
  maxAttempts?: number;
  backoff?: Backoff;
  timeout?: Duration;
  /** `true` to go by the payload, or a key. */
  unique?: boolean | string | number | ({ key?: string | number } & UniqueOptions);
  tags?: readonly string[];
  metadata?: unknown;
  /** A plain JSON object of up to 16 KiB that belongs to this job alone. */
  headers?: Record<string, unknown>;
  /** See `PendingJob.forFallback`. */
  forFallback?: boolean;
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

/** What a list can hold: a description, or an instance of a job class. */
export type ListedJob = JobDescription | Runnable;

/** A list of jobs. The `[]` makes the compiler keep the type of each job in a list that is written out. */
export type JobList<Instance = Runnable> = readonly (Instance | JobDescription<AnyValue>)[] | [];

/** The handler is part of the type, so that in a mixed list each payload is held to its own handler. */
interface JobFor<Handler extends HandlerRef, Input> extends JobDescription<Input> {
  handler: Handler;
}

interface JobWithPayload<Handler extends HandlerRef, Input> extends JobFor<Handler, Input> {
  payload: Input;
}

// `infer X extends Y` is also decided for a type parameter, where `extends Y` would wait. So generic wrappers compile.
type ExpectedJob<Item> = Item extends Runnable
  ? Item
  : Item extends { handler: infer _Name extends string }
    ? JobDescription
    : Item extends { handler: infer Handler extends HandlerRef; payload: unknown }
      ? JobWithPayload<Handler, InputFor<Handler>>
      : Item extends { handler: infer Handler extends HandlerRef }
        ? undefined extends InputFor<Handler>
          ? JobFor<Handler, FirstKnown<InputFor<Handler>, AnyValue>>
          : JobWithPayload<Handler, InputFor<Handler>>
        : never;

/** A job whose payload the compiler holds to its handler. */
export type CheckedJob<Item> = Checking<Item, ExpectedJob<Item>>;

/** A list in which the compiler holds each payload to its handler. */
export type CheckedJobs<Items> = Checking<
  Items,
  Items extends readonly (infer _Instance extends Runnable)[]
    ? Items
    : { readonly [At in keyof Items]: ExpectedJob<Items[At]> }
>;

/** What the handler of a listed job gives. */
export type ResultOfListed<Item> = Item extends Runnable
  ? ResultFor<Item>
  : Item extends { handler: infer Handler }
    ? ResultFor<Handler>
    : unknown;
