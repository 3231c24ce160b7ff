import { UnrecoverableException } from '../core/exceptions.js';
import type { JobOptions } from '../core/job-options.js';
import { decodePayload } from '../core/payload.js';
import { printable } from '../core/printable.js';
import { checkTags, mergeTags } from '../core/tags.js';
import { optionalKeyFor } from '../limits/demands.js';
import { applySchema } from './apply-schema.js';
import { storedBulkOf } from './bulk.js';
import type { CheckedConfig } from './handler.js';
import { type ResolvedSettings, resolveSettings, type SettingSources } from './resolve-settings.js';

/** The settings that are stored with a job, and stay as they are from then on. */
export type ResolvedJob = Pick<ResolvedSettings, 'queue' | 'maxAttempts' | 'attemptsPinned' | 'options'>;

/**
 * Works out a job's queue, keys and expiry. A dispatcher calls this if it knows the handler, and otherwise a worker does,
 * for the incoming job. It runs the user's key functions, and throws what they throw. `payload` is encoded.
 */
export function resolveJob(handler: string, payload: string, sources: SettingSources): ResolvedJob {
  const settings = resolveSettings(sources);
  const { fairBy, orderedBy, expiry } = settings;
  const tags = sources.config?.tags;
  const { byName: _byName, formerOrderKey, copied, ...chosen } = settings.options;
  const options: JobOptions = copied ? { ...copied, ...chosen } : chosen;
  const parse = (): unknown =>
    applySchema({ name: handler, config: sources.config! }, decodePayload(payload)).payload;
  const data =
    typeof fairBy === 'function' || typeof orderedBy === 'function' || typeof tags === 'function'
      ? parse()
      : undefined;
  if ((fairBy ?? options.parentFairKey) !== undefined)
    options.fairKey = optionalKeyFor(fairBy ?? '', data, 'fairBy') || (options.parentFairKey ?? '');
  const orderKey = orderedBy ?? formerOrderKey;
  if (orderKey !== undefined) options.orderKey = optionalKeyFor(orderKey, data, 'orderedBy');
  if (expiry) options.expiry = expiry;
  if (tags && !options.configTags) {
    options.configTags =
      typeof tags === 'function' ? checkTags(tags(data), 'What the tags function returns') : tags;
    // An alert has the buried job's tags, and must not fail because that job had many.
    if (!options.isAlert) mergeTags(`The config of ${printable(handler)}`, options.tags, options.configTags);
  }
  // A job that got an order key before a deploy added `bulk` keeps its order, in a call of its own.
  if (sources.config?.bulk && !options.orderKey) options.bulk = storedBulkOf(sources.config, options, parse);
  else if (options.bulk) delete options.bulk;
  return { ...settings, options };
}

export const ANCESTORS_ORDER = "a child has an ancestor's order key, so each would wait for the other.";

export function refuseAncestorsOrder({ orderKey, heldOrders }: JobOptions): void {
  if (heldOrders?.includes(orderKey!))
    throw new UnrecoverableException(`This job cannot run: ${ANCESTORS_ORDER}`);
}

/** Whether resolving would add something, as after a key function has thrown or a deploy has added a key to the config. */
export function lacksKeys(
  options: JobOptions,
  { fairBy, orderedBy, expiresIn, tags, bulk }: CheckedConfig,
): boolean {
  return (
    (bulk !== undefined && !options.bulk && !options.orderKey) ||
    (fairBy !== undefined && typeof options.fairKey !== 'string') ||
    (orderedBy !== undefined && options.orderKey === undefined) ||
    (tags !== undefined && options.configTags === undefined) ||
    (expiresIn !== undefined && options.expiry === undefined)
  );
}

export const encodeOptions = (options: JobOptions): string | null =>
  Object.keys(options).length > 0 ? JSON.stringify(options) : null;
