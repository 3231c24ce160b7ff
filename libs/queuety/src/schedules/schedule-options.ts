import { type Backoff, checkBackoff } from '../core/backoff.js';
import { checkCount, checkName, checkText, oneOf, shapeOf, unchecked } from '../core/checks.js';
import { checkPositiveDuration, type Duration } from '../core/duration.js';
import { InvalidInputException } from '../core/exceptions.js';
import type { InputFor, PayloadField } from '../core/handler-types.js';
import { encodeHeaders } from '../core/headers.js';
import type { JobOptions } from '../core/job-options.js';
import { encodePayload } from '../core/payload.js';
import { checkPriority, type Priority } from '../core/priority.js';
import { checkTags } from '../core/tags.js';
import type { NextTick, ScheduleSpec } from '../store/schedules/save-schedules.js';
import { checkCron, type CheckedCron } from './cron-expression.js';
import { nextCronTick } from './cron.js';
import { checkTimeZone } from './time-zone.js';

/** When a schedule ticks, and what job each tick makes. */
export interface ScheduleOptions<Input = unknown> {
  /** Five fields, or six with seconds first. Give this or `every`. */
  cron?: string;
  every?: Duration;
  /** An IANA name such as `Europe/Berlin`. The default is UTC. */
  timeZone?: string;
  payload?: Input;
  /** The default is the handler's. */
  queue?: string;
  priority?: Priority;
  /** Tags for each of its jobs, beside those of the handler's config. */
  tags?: readonly string[];
  /** The attempts of each of its jobs. The default is the handler's. */
  maxAttempts?: number;
  /** The waits between those attempts. The default is the handler's. */
  backoff?: Backoff;
  /** Headers for each of its jobs, as `withHeaders` takes them. */
  headers?: Record<string, unknown>;
  /** What a tick does while the last job has not ended. The default is `allow`. */
  overlap?: 'allow' | 'skip' | 'buffer';
}

/** What `schedule` takes. The compiler holds the payload to the handler. */
export type ScheduleFor<Handler> = ScheduleOptions<InputFor<Handler>> & {
  handler: string | Handler;
} & PayloadField<InputFor<Handler>>;

/** `cron` is what cron-parser is given. `written` is what the user wrote, where that differs. */
export type Timing = { cron: string; timeZone: string; written?: string } | { everyMs: number };

/** What a schedule's row has in `jobOptions`. */
export type ScheduledJobOptions = Pick<JobOptions, 'backoff' | 'headers'> & { maxAttempts?: number };

const checkOptions = shapeOf({
  cron: checkText,
  every: checkPositiveDuration,
  timeZone: checkTimeZone,
  payload: unchecked,
  queue: checkName,
  priority: checkPriority,
  tags: checkTags,
  maxAttempts: checkCount,
  backoff: checkBackoff,
  headers: encodeHeaders,
  overlap: oneOf(['allow', 'skip', 'buffer']),
});

function cronTiming({ cron, written }: CheckedCron, timeZone: string): Timing {
  return cron === written ? { cron, timeZone } : { cron, timeZone, written };
}

export function checkSchedule(
  name: string,
  options: unknown,
  label: string,
  maxPayloadBytes: number,
): Pick<ScheduleSpec, 'timing' | 'overlap' | 'payload' | 'queue' | 'priority' | 'tags' | 'jobOptions'> {
  const {
    cron,
    every,
    timeZone = 'UTC',
    payload,
    overlap = 'allow',
    tags,
    maxAttempts,
    backoff,
    headers,
    ...placing
  } = checkOptions(options, label);
  if ((cron === undefined) === (every === undefined)) {
    throw new InvalidInputException(`${label} needs either cron or every, and not both.`);
  }
  const timing =
    cron === undefined ? { everyMs: every! } : cronTiming(checkCron(cron, `${label}.cron`, name), timeZone);
  const jobOptions = JSON.stringify({ maxAttempts, backoff, headers } satisfies ScheduledJobOptions);
  return {
    timing: JSON.stringify(timing),
    overlap,
    payload: encodePayload(payload, maxPayloadBytes, `${label}.payload`),
    ...placing,
    ...(tags?.length && { tags: JSON.stringify(tags) }),
    // An absent key keeps the fingerprint that earlier releases gave the same decorator.
    ...(jobOptions !== '{}' && { jobOptions }),
  };
}

export const nextTick: NextTick = (stored, after, previous = after) => {
  const timing = JSON.parse(stored) as Timing;
  if ('cron' in timing) return nextCronTick(timing.cron, timing.timeZone, after);
  // In step with the ticks before, so that late firing does not add up to drift.
  return after + timing.everyMs - ((after - previous) % timing.everyMs);
};
