import { PIPES_METADATA } from '@nestjs/common/constants.js';
import type { BulkContext, BulkJob, StoredBulk } from '../core/bulk.js';
import { type Check, checkCount, checkFunction, refuse, required, shapeOf } from '../core/checks.js';
import { rememberedDigest } from '../core/digest.js';
import { checkDuration, type Duration } from '../core/duration.js';
import { InvalidInputException } from '../core/exceptions.js';
import type { Class } from '../core/job-middleware.js';
import type { JobOptions } from '../core/job-options.js';
import { printable } from '../core/printable.js';
import { optionalKeyFor } from '../limits/demands.js';
import type { AnyPayload, KeyFunction, OptionalKeyFunction, Rate } from '../limits/rate-limit.js';
import { refuseEnhancers } from './pipes.js';

export interface BulkOptions<Payload = AnyPayload> {
  /** The most jobs in one call. */
  size: number;
  /** How long a job may wait for its call to fill up. The default is 0: a call takes the jobs that are there. */
  wait?: Duration;
  /** Only jobs with the same key share a call. */
  by?: OptionalKeyFunction<Payload>;
}

export interface BulkHandler<Payload = unknown> {
  handleBulk(jobs: BulkJob<Payload>[], context: BulkContext): unknown;
}

export interface CheckedBulk extends Omit<StoredBulk, 'key'> {
  by: OptionalKeyFunction | undefined;
}

/** The parts of a handler's config that bear on its calls. */
interface Config {
  bulk?: CheckedBulk;
  orderedBy?: unknown;
  isolate?: boolean;
  concurrencyGroup?: string | KeyFunction;
  rateLimit?: Rate;
}

/** One transaction claims all jobs of a call, and other workers may be waiting for its locks. */
const MOST_JOBS = 10_000;

const checkShape = shapeOf({
  size: checkCount,
  wait: checkDuration,
  by: (value: unknown, label: string) => checkFunction<OptionalKeyFunction>(value, label),
});

export const checkBulk: Check<CheckedBulk> = (value, label) => {
  const { size, wait = 0, by } = checkShape(value, label);
  if (required(size, `${label}.size`) > MOST_JOBS) refuse(`${label}.size`, `at most ${MOST_JOBS}`, size);
  return { size: size!, waitMs: Math.round(wait), by };
};

/** Refuses an order key or isolation for a bulk handler. `name` is that of the handler or of its class. */
export function refuseBesideBulk(name: string, { orderedBy, isolate }: Config): void {
  if (orderedBy !== undefined && orderedBy !== '') {
    throw new InvalidInputException(
      `${printable(name)} has bulk, which cannot be combined with orderedBy, because ordered jobs run one at a time. ` +
        'Remove orderedBy. To keep the calls of one key from overlapping, use concurrencyGroup with concurrencyLimit: 1.',
    );
  }
  if (isolate) {
    throw new InvalidInputException(
      `${printable(name)} has bulk, which cannot be combined with isolate, because a child process runs one job. ` +
        'Remove isolate, and give the handler a queue and a worker process of its own.',
    );
  }
}

/** Checks at start-up that the class has the method which its config calls for, and nothing that a bulk call would ignore. */
export function checkMethods(type: Class, instance: object, config: Config): void {
  const { handle, handleBulk } = instance as { handle?: unknown; handleBulk?: unknown };
  if (!config.bulk) {
    if (typeof handle === 'function') return;
    throw new InvalidInputException(
      `${type.name} has handleBulk(), but no bulk option. Add one to its config, such as bulk: { size: 100, wait: '1s' }.`,
    );
  }
  if (typeof handleBulk !== 'function') {
    throw new InvalidInputException(
      `${type.name} has the option bulk, but no handleBulk() method. Add handleBulk(jobs, context), or remove the option.`,
    );
  }
  refuseBesideBulk(type.name, config);
  refuseEnhancers(type, { pipesToo: false, method: 'handleBulk' });
  if ([type, handleBulk].some((target) => Reflect.hasMetadata(PIPES_METADATA, target))) {
    throw new InvalidInputException(
      `${type.name} has @UsePipes, but handleBulk() has no payload parameter. Give its config a schema instead.`,
    );
  }
}

/**
 * Works out with which other jobs a job may share a call. Beside the `by` key, they must have the same limits, fair key
 * and timeout, because a call waits for its limits and takes its turn as one job. This runs the user's key functions.
 *
 * Example: a handler has a rate for each tenant, and no `by`. If tenants shared calls, one tenant at its rate would
 * hold up all others. So each tenant's jobs make calls of their own.
 */
export function storedBulkOf(config: Config, options: JobOptions, readPayload: () => unknown): StoredBulk {
  const { size, waitMs, by } = config.bulk!;
  const keyFunctions = {
    'bulk.by': by,
    concurrencyGroup: config.concurrencyGroup,
    "the rate limit's key": config.rateLimit?.key,
  };
  let payload: unknown;
  const keys = Object.entries(keyFunctions).map(([label, key]) =>
    typeof key === 'function' ? optionalKeyFor(key, (payload ??= readPayload()), label) : '',
  );
  const { fairKey, rates, concurrencyGroup, concurrencyLimit, costUnits, timeoutMs } = options;
  const terms = [...keys, fairKey, rates, concurrencyGroup, concurrencyLimit, costUnits, timeoutMs];
  const key = terms.some(Boolean) ? rememberedDigest(JSON.stringify(terms.map((term) => term || ''))) : '';
  return { size, waitMs, key };
}
