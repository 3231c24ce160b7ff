import { type Backoff, checkBackoff } from '../core/backoff.js';
import { checkBoolean, checkCount, checkCountOrZero, checkName, shapeOf } from '../core/checks.js';
import { checkDuration, checkPositiveDuration, type Duration } from '../core/duration.js';
import { checkEvents, type EventRef } from '../core/event-contract.js';
import { checkExpiry } from '../core/expiry.js';
import type { JobContext } from '../core/job-context.js';
import type { MiddlewareEntry } from '../core/job-middleware.js';
import type { JobRecord } from '../core/job-record.js';
import { checkSchema, type PayloadSchema } from '../core/standard-schema.js';
import { checkTagsOrFunction, type TagsFunction } from '../core/tags.js';
import {
  type AnyPayload,
  checkKeyOrFunction,
  checkLongKeyOrFunction,
  checkRate,
  type Key,
  type OptionalKey,
  type RateLimit,
} from '../limits/rate-limit.js';
import { type BulkOptions, checkBulk } from './bulk.js';

export interface HandlerConfig<Payload = AnyPayload> {
  queue?: string;
  maxAttempts?: number;
  backoff?: Backoff;
  timeout?: Duration;
  /** This many runs of a job may be lost with their worker without using an attempt. The default is 0. */
  rerunsAfterCrash?: number;
  rateLimit?: RateLimit<Payload>;
  concurrencyGroup?: Key<Payload>;
  concurrencyLimit?: number;
  costUnits?: number;
  /** Within a queue and priority, keys take turns for slots and for room under the limits that they share. */
  fairBy?: OptionalKey<Payload>;
  /** Jobs with one key, of any handler, run one at a time in the order of their dispatch. */
  orderedBy?: OptionalKey<Payload>;
  /** Counted from when a job is first due. After that it is cancelled, and no attempt starts. */
  expiresIn?: Duration | Date;
  /** Up to 10 tags for each job. They are indexed, and filters compare them exactly. */
  tags?: readonly string[] | TagsFunction<Payload>;
  /** Subscribes the handler to these events. Each `publish` then makes a job, with the event's data as its payload. */
  on?: EventRef | readonly EventRef[];
  /** Checked at the dispatch and by the worker. The handler is given the parsed value. */
  schema?: PayloadSchema<unknown, Payload>;
  /** Runs each attempt in a child process, for work that blocks the event loop or may crash. */
  isolate?: boolean;
  /** How long this handler's ended jobs are kept. It beats the module's `retention`. */
  retention?: Duration;
  /** Gives many jobs to one call of `handleBulk`, which takes the place of `handle`. */
  bulk?: BulkOptions<Payload>;
}

export interface Handler<Payload = unknown> {
  /** May give a value, a promise or an Observable. The value is stored as the job's result. */
  handle(payload: Payload, context: JobContext<Payload>): unknown;
  /** Read once, at start-up. It beats the decorator. */
  config?(): HandlerConfig<Payload>;
  /** Runs when the job is buried. */
  failed?(error: Error, payload: Payload): unknown;
  middleware?(payload: Payload): MiddlewareEntry[];
}

/** A provider that is told when a link of a chain is buried. */
export interface ChainCatch {
  handle(job: JobRecord, error: Error): unknown;
}

/** The settings that a handler's config and a job class have in common. */
export const COMMON_SETTINGS = {
  queue: checkName,
  backoff: checkBackoff,
  timeout: checkPositiveDuration,
  concurrencyGroup: checkKeyOrFunction,
  concurrencyLimit: checkCount,
  costUnits: checkCount,
  fairBy: checkLongKeyOrFunction,
  orderedBy: checkLongKeyOrFunction,
  expiresIn: checkExpiry,
  isolate: checkBoolean,
};

export const HANDLER_SETTINGS = {
  ...COMMON_SETTINGS,
  maxAttempts: checkCount,
  rerunsAfterCrash: checkCountOrZero,
  rateLimit: checkRate,
  tags: checkTagsOrFunction,
  on: checkEvents,
  schema: checkSchema,
  retention: checkDuration,
  bulk: checkBulk,
};

export const checkHandlerConfig = shapeOf(HANDLER_SETTINGS);

export type CheckedConfig = ReturnType<typeof checkHandlerConfig>;
