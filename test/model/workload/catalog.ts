import { defineJob, ThrottlesExceptions, WithoutOverlapping } from 'queuety';
import type { Concurrency } from 'queuety';
import type { Random } from '../harness/random.js';
import type { Spec, Step } from './spec.js';

// The handlers of the app, and what the docs say that each limit means for a job. All handlers follow their job's
// script, so they differ only in their config.

export const MAX_ATTEMPTS = 3;
export const TIMEOUT_SECONDS = 3;
export const THROTTLE_SECONDS = 4;
export const BUDGETS = { queues: { heavy: 4 }, groups: { gpu: 3 } };
export const FAILURES = { max: 2, window: 5 };
export const BULK = { size: 3, wait: 1 };
export const QUEUES = ['default', 'other', 'heavy'];

const byTenant = (prefix: string) => (payload) => `${prefix}${payload.tenant}`;

export const HANDLERS: Record<
  string,
  { config?: any; middleware?: (payload) => unknown[]; isMethod?: boolean }
> = {
  plain: { config: { on: 'paid' } },
  tagged: { config: { on: 'paid', tags: (payload) => [byTenant('of ')(payload)] } },
  callback: {},
  method: { config: { fairBy: byTenant('tenant'), retention: '30d' }, isMethod: true },
  heavy: { config: { queue: 'heavy', costUnits: 2 } },
  timed: { config: { timeout: TIMEOUT_SECONDS } },
  forgiving: { config: { rerunsAfterCrash: 1 } },
  once: { config: { maxAttempts: 1, rerunsAfterCrash: 1 } },
  rated: { config: { rateLimit: [2, 2], on: 'sent' } },
  keyed: { config: { rateLimit: { max: 1, window: 1, key: byTenant('') } } },
  weighted: { config: { rateLimit: { max: 6, window: 2, key: 'tokens', weighted: true }, costUnits: 2 } },
  grouped: { config: { concurrencyGroup: byTenant('tenant'), concurrencyLimit: 1 } },
  solo: { config: { concurrencyLimit: 1 } },
  fair: { config: { fairBy: byTenant('tenant'), on: 'sent' } },
  ordered: { config: { orderedBy: byTenant('tenant'), on: ['paid', 'sent'] } },
  bulk: { config: { bulk: { size: BULK.size, wait: BULK.wait, by: byTenant('') }, on: 'sent' } },
  bulkLimited: {
    config: { bulk: { size: BULK.size }, concurrencyGroup: byTenant('tenant'), concurrencyLimit: 1 },
  },
  exclusive: { middleware: (payload) => [new WithoutOverlapping({ key: byTenant('lock')(payload) })] },
  fragile: { middleware: () => [new ThrottlesExceptions(FAILURES)] },
};

export const subscribersOf = (event: string) =>
  Object.keys(HANDLERS).filter((name) => [HANDLERS[name].config?.on].flat().includes(event));

/** Subscribes to `JobBuried`. Its jobs follow no script. */
export const ALERT = 'alert';
export const ALERT_QUEUE = 'alerts';

/** No worker has this handler. */
export const ABSENT = 'absent';

/** What a job takes of one limit. A limit with a `windowMs` counts starts, and any other counts running jobs. */
export interface Demand {
  key: string;
  kind: 'rate-limit' | 'concurrency' | 'budget';
  max: number;
  units: number;
  windowMs?: number;
  /** The name of the setting that overrides `max`. */
  override?: string;
}

/** The limits that the operator changes, by the name of their setting. */
export const TARGETS = {
  'limit rated': { rate: 'rated', window: 2 },
  'limit keyed': { rate: 'keyed', window: 1 },
  'limit tokens': { rate: 'tokens' },
  'limit heavy': { queue: 'heavy' },
  'limit gpu': { group: 'gpu', kind: 'budget' },
  'limit pool': { group: 'pool' },
};

const configOf = (spec: Spec) => spec.fallback?.config ?? HANDLERS[spec.handler]?.config ?? {};

export const handlerOf = (spec: Spec) =>
  spec.usesContract ? defineJob(spec.handler, HANDLERS[spec.handler]?.config ?? {}) : spec.handler;

export const isTimed = (spec: Spec) => (spec.options.timeout ?? configOf(spec).timeout) !== undefined;

export const isBulk = (spec: Spec) => 'bulk' in configOf(spec);

export const costOf = (spec: Spec): number => spec.options.costUnits ?? configOf(spec).costUnits ?? 1;

export const maxAttemptsOf = (spec: Spec) =>
  spec.options.maxAttempts ?? configOf(spec).maxAttempts ?? MAX_ATTEMPTS;

export const rerunsOf = (spec: Spec): number => configOf(spec).rerunsAfterCrash ?? 0;

export const attemptsOf = (step: Step, spec: Spec) => step.maxAttempts ?? maxAttemptsOf(spec);

export const tagsOf = (spec: Spec): string[] => [
  ...new Set([
    ...(spec.options.tags ?? []),
    ...(configOf(spec).tags?.(spec) ?? []),
    ...(spec.parent ? tagsOf(spec.parent) : []),
  ]),
];

export const orderKeyOf = (spec: Spec): string | undefined =>
  spec.options.orderedBy ?? configOf(spec).orderedBy?.(spec);

/** The keys that a job holds while it runs, and for as long as it is under way. */
export function exclusiveKeysOf({ handler, tenant, schedule, debounce }: Spec): string[] {
  return [
    handler === 'exclusive' && `WithoutOverlapping lock${tenant}`,
    schedule?.overlap === 'buffer' && `schedule ${schedule.name}`,
    debounce && `debounce ${debounce.key}`,
  ].filter((key) => typeof key === 'string');
}

export function demandsOf(spec: Spec, queue: string): Demand[] {
  const { handler, tenant, options } = spec;
  const config = configOf(spec);
  const cost = costOf(spec);
  const group =
    options.concurrencyGroup ?? config.concurrencyGroup?.(spec) ?? (handler === 'solo' ? 'solo' : undefined);
  const rate = (key: string, max: number, seconds: number, units = 1, override = `limit ${key}`) =>
    ({ key: `rate ${key}`, kind: 'rate-limit', max, units, windowMs: seconds * 1000, override }) as const;
  const budget = (key: string, max: number) =>
    ({ key: `budget ${key}`, kind: 'budget', max, units: cost, override: `limit ${key}` }) as const;
  const groupMax = options.concurrencyLimit ?? config.concurrencyLimit ?? Infinity;
  const shared = spec.fallback?.config.rateLimit;
  return [
    shared && rate(shared.key ?? handler, shared.max, shared.window),
    handler === 'rated' && rate('rated', 2, 2),
    handler === 'keyed' && rate(`keyed ${tenant}`, 1, 1, 1, 'limit keyed'),
    handler === 'weighted' && rate('tokens', 6, 2, cost),
    options.rateLimit && rate(`${handler} at dispatch`, ...options.rateLimit),
    group && {
      key: `group ${group}`,
      kind: 'concurrency',
      max: groupMax,
      units: 1,
      override: `limit ${group}`,
    },
    group in BUDGETS.groups && budget(group, BUDGETS.groups[group]),
    queue in BUDGETS.queues && budget(queue, BUDGETS.queues[queue]),
  ].filter(Boolean);
}

/** A number of slots for all queues, or for one queue apart from the others. */
export function concurrencyFrom(random: Random): Concurrency {
  const count = () => random.pick([1, 2, 4, 10]);
  return random.chance(0.35) ? { [random.pick(QUEUES)]: count(), '*': count() } : count();
}

/** A worker may not name slots for a queue that it does not serve. */
export function concurrencyWithin(concurrency: Concurrency, queues: string[] | undefined): Concurrency {
  if (typeof concurrency === 'number' || !queues) return concurrency;
  return Object.keys(concurrency).some((queue) => queues.includes(queue)) ? concurrency : concurrency['*'];
}
