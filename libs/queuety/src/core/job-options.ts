import type { BackoffRule } from './backoff.js';
import type { Expiry } from './expiry.js';

export interface StoredRate {
  max: number;
  windowMs: number;
}

/** Cost units that are spent for good. */
export interface Budget {
  limitKey: string;
  label: string;
  max: number;
}

/** The settings that travel with one job, to whichever worker runs it. Most jobs have none. */
export interface JobOptions {
  timeoutMs?: number;
  backoff?: BackoffRule;
  rates?: StoredRate[];
  concurrencyGroup?: string;
  concurrencyLimit?: number;
  costUnits?: number;
  /** The budget of the job's chain or batch. */
  maxCostUnits?: number;
  /** The budget of the job and its descendants. */
  ownBudget?: number;
  /** Those of its ancestors, and of their chains and batches. */
  sharedBudgets?: Budget[];
  /** The schedule whose jobs run one at a time. */
  serialSchedule?: string;
  debounced?: true;
  /** It may be a job class's, and was made without one at hand. The worker applies that class's settings. */
  byName?: true;
  /** The trace context of the code that dispatched the job. */
  trace?: Record<string, string>;
  /** Encoded as a payload is. */
  metadata?: string;
  isolate?: boolean;
  /** Either key is empty if a key function gave the job none. `null` is a fair key that only a worker can work out. */
  fairKey?: string | null;
  orderKey?: string;
  /** The order keys that its ancestors hold while they wait for it. */
  heldOrders?: string[];
  /** The limit keys that its ancestors keep while they are under way, as for `WithoutOverlapping`. */
  heldKeys?: string[];
  /** For a child that has no fair key of its own. */
  parentFairKey?: string;
  expiry?: Expiry;
}

/** The options that can give a job a limit. A job with none of them has only those of its handler. */
export const LIMITING_OPTIONS = [
  'rates',
  'concurrencyGroup',
  'concurrencyLimit',
  'maxCostUnits',
  'ownBudget',
  'sharedBudgets',
  'serialSchedule',
  'debounced',
  'byName',
  'fairKey',
] as const satisfies (keyof JobOptions)[];
