import type { Expiry } from '../core/expiry.js';
import type { JobOptions } from '../core/job-options.js';
import { decodePayload } from '../core/payload.js';
import { Priority } from '../core/priority.js';
import type { Settings } from '../core/settings.js';
import { applySchema } from '../handlers/apply-schema.js';
import type { Definition } from '../handlers/definition.js';
import { type CheckedConfig, checkHandlerConfig } from '../handlers/handler.js';
import type { ClassSettings } from '../handlers/job-instance.js';
import type { Registry } from '../handlers/registry.js';
import { type ResolvedSettings, resolveSettings } from '../handlers/resolve-settings.js';
import { optionalKeyFor } from '../limits/demands.js';
import type { NewJob } from '../store/jobs/insert-jobs.js';
import { parseStored } from '../store/jobs/stored-json.js';
import type { HandlerRow } from '../store/schema/entities.js';
import { DEFAULT_QUEUE } from '../store/workers/published-handlers.js';
import type { JobDraft } from './job-draft.js';

export type Published = ReadonlyMap<string, HandlerRow>;

interface Knowledge {
  registry: Registry;
  module: Settings;
  published: Published | undefined;
  /** The queue for a job whose handler names none. */
  lastResort: string | undefined;
}

interface Known {
  jobClass?: ClassSettings;
  config?: CheckedConfig;
  /** A worker may know better, and then has the last word. */
  isGuess: boolean;
  hasUnknownFairKey?: boolean;
}

/** Fills a draft's gaps with what this process knows of its handler. */
export function completeDraft(draft: JobDraft, knowledge: Knowledge): NewJob {
  const { jobClass, config, isGuess, hasUnknownFairKey } = knownOf(draft, knowledge);
  const settings = resolveSettings({ chosen: draft, jobClass, config, module: knowledge.module });
  const keys = draft.isCallback ? undefined : keysOf(draft, settings, config);
  const options: JobOptions = { ...settings.options, ...keys };
  if (hasUnknownFairKey) options.fairKey ??= null;
  // Where the handler may have a key function that this process lacks, a worker chooses between the two keys.
  if (options.parentFairKey && !options.fairKey)
    options.fairKey = hasUnknownFairKey || isGuess ? null : options.parentFairKey;
  if (isGuess && !draft.declared) options.byName = true;
  if (draft.isCallback && (options.orderKey ?? options.expiry) !== undefined)
    Object.assign(options, { orderKey: undefined, byName: true });
  return {
    handler: draft.handler,
    queue: settings.queue ?? knowledge.lastResort ?? DEFAULT_QUEUE,
    queueGuessed: isGuess && draft.queue === undefined,
    priority: draft.priority ?? Priority.Low,
    payload: draft.payload,
    maxAttempts: settings.maxAttempts,
    attemptsPinned: settings.attemptsPinned,
    options: Object.keys(options).length > 0 ? JSON.stringify(options) : null,
    delayMs: draft.delayMs,
    dueAt: draft.dueAt,
    uniqueKey: draft.uniqueKey,
    debounced: draft.debounced,
    afterId: draft.afterId,
    maxWaitMs: draft.maxWaitMs,
    fairKey: options.fairKey,
    orderKey: options.orderKey,
    expiry: settings.expiry,
  };
}

type Keys = Pick<JobOptions, 'fairKey' | 'orderKey' | 'expiry'>;

/** Worked out here where possible, so that the job can be stored straight onto its key's wait list. */
function keysOf(
  draft: JobDraft,
  { fairBy, orderedBy, expiry }: ResolvedSettings,
  config?: CheckedConfig,
): Keys | undefined {
  if ((fairBy ?? orderedBy ?? expiry) === undefined) return undefined;
  const keys: Keys = expiry ? { expiry } : {};
  try {
    const needsPayload = typeof fairBy === 'function' || typeof orderedBy === 'function';
    const { payload } = needsPayload
      ? applySchema({ name: draft.handler, config: config! }, decodePayload(draft.payload))
      : { payload: undefined };
    if (fairBy !== undefined) keys.fairKey = optionalKeyFor(fairBy, payload, 'fairBy');
    if (orderedBy !== undefined) keys.orderKey = optionalKeyFor(orderedBy, payload, 'orderedBy');
  } catch {
    // The worker meets the same fault and records it on the job.
  }
  return keys;
}

function knownOf(draft: JobDraft, { registry, published }: Knowledge): Known {
  if (draft.jobClass) return { jobClass: draft.jobClass, config: draft.classConfig, isGuess: false };
  const definition = registry.get(draft.handler);
  if (definition) return knownOfLocal(draft, definition);
  const row = published?.get(draft.handler);
  // A decorator's config is a guess too, since config() may beat it.
  const { queue, maxAttempts } = row ?? draft.declared ?? registry.earlyConfig(draft.handler) ?? {};
  // Not the order key: this job would pass an earlier one that was dispatched by name, and has yet to get its key.
  const { fairBy, schema } = draft.isDeclaredFinal
    ? checkHandlerConfig(draft.declared, draft.handler)
    : ({} as CheckedConfig);
  return {
    config: {
      fairBy,
      schema,
      queue: queue ?? undefined,
      maxAttempts: maxAttempts ?? undefined,
      expiresIn: parseStored(row?.expiry ?? null) as Expiry | undefined,
    },
    hasUnknownFairKey: row?.isFair === 1,
    isGuess: !row || row.isJobClass === 1,
  };
}

function knownOfLocal({ payload }: JobDraft, { config, settingsByName }: Definition): Known {
  try {
    return { config, jobClass: settingsByName?.(decodePayload(payload)), isGuess: false };
  } catch {
    // The worker meets the same fault and records it on the job. Here it would hold up other schedules.
    return { isGuess: true };
  }
}
