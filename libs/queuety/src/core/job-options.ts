import type { BackoffRule } from './backoff.js';
import type { StoredBulk } from './bulk.js';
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
  /** Only until the job is resolved: it was made without an instance, and its handler may turn out to be a job class. */
  byName?: true;
  /** The trace context of the code that dispatched the job. */
  trace?: Record<string, string>;
  /** Encoded as a payload is. */
  metadata?: string;
  /** A JSON object, as text. */
  headers?: string;
  isolate?: boolean;
  /** Either key is empty if a key function gave the job none. */
  fairKey?: string;
  orderKey?: string;
  /** Only until the job is resolved: the order key that it had before a debounce gave it a new payload. */
  formerOrderKey?: string;
  /** The order keys that its ancestors hold while they wait for it. */
  heldOrders?: string[];
  /** The limit keys that its ancestors keep while they are under way, as for `WithoutOverlapping`. */
  heldKeys?: string[];
  /** For a child that has no fair key of its own. */
  parentFairKey?: string;
  expiry?: Expiry;
  /** The tags that the dispatch has given the job, or that the job has inherited. */
  tags?: string[];
  /** The tags from its handler's config. A new payload replaces them. */
  configTags?: string[];
  /** The schedule that has made the job. */
  schedule?: string;
  /** The published event that has made the job. */
  event?: string;
  /** The job, or the job that has dispatched it, was made for a burial. Its own burial publishes nothing. */
  isAlert?: true;
  /** For how long after the dispatch the job keeps its unique key, once it has completed. */
  keyKeptMs?: number;
  /** Its `while` lets other pending jobs have the same unique key, so a retry does not need the key back. */
  sharesKey?: true;
  /** Only until a copy with a new payload is resolved: the original's settings, which its job class's beat. */
  copied?: JobOptions;
  /** How often `context.restart` has started the job again. */
  restarts?: number;
  /** Only as they are stored: the metadata, the headers, the trace and the copied settings of an encrypted job. */
  sealed?: { salt: string; text: string };
  /** The batch whose callback an encrypted job is. It is added to the payload when that is read. */
  batchId?: number;
  bulk?: StoredBulk;
}
