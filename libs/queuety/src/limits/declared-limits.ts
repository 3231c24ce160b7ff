import type { Settings } from '../core/settings.js';
import { ownGroupOf, rateTargetOf } from './demands.js';
import { groupTarget, queueTarget } from './limit-target.js';
import type { KeyFunction, Rate } from './rate-limit.js';

export type DeclaredLimit = [target: string, max: number];

interface Declarer {
  name: string;
  config: { rateLimit?: Rate; concurrencyGroup?: string | KeyFunction; concurrencyLimit?: number };
}

/** The limits that are known without a job: those of a handler's config. */
export function limitsOfHandler({ name, config }: Declarer): DeclaredLimit[] {
  const { rateLimit, concurrencyGroup = ownGroupOf(name), concurrencyLimit } = config;
  const limits: DeclaredLimit[] = rateLimit ? [[rateTargetOf(rateLimit, name), rateLimit.max]] : [];
  if (typeof concurrencyGroup === 'string' && concurrencyLimit)
    limits.push([groupTarget(concurrencyGroup, 'concurrency'), concurrencyLimit]);
  return limits;
}

export function limitsOfModule({ queueBudgets, groupBudgets }: Settings): DeclaredLimit[] {
  return [
    ...[...queueBudgets].map(([name, max]): DeclaredLimit => [queueTarget(name), max]),
    ...[...groupBudgets].map(([name, max]): DeclaredLimit => [groupTarget(name, 'budget'), max]),
  ];
}
