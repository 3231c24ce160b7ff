import { type Backoff, checkBackoff } from '../core/backoff.js';
import {
  type Check,
  checkBoolean,
  checkCount,
  checkFunction,
  checkName,
  checkObject,
  mapOf,
  refuse,
  shapeOf,
} from '../core/checks.js';
import { checkDuration, checkPositiveDuration, type Duration } from '../core/duration.js';
import { checkEncryption, checkKeyList, type EncryptionOptions } from '../core/encryption.js';
import type { MiddlewareEntry } from '../core/job-middleware.js';
import type { MetadataOptions } from '../core/metadata.js';
import type { Settings } from '../core/settings.js';
import { DEFAULT_SHARD } from '../core/shards.js';
import type { AnyPayload } from '../limits/rate-limit.js';
import { checkMiddleware } from '../middleware/pipeline.js';
import { checkDatabase, type DatabaseOption, type DatabaseTarget } from '../store/database-target.js';
import type { AppTransaction } from '../transactions/join-transaction.js';
import {
  type AppWorkerOptions,
  checkAppWorker,
  type CheckedWorkerOptions,
} from '../worker/common/worker-options.js';
import { checkShards, type ShardOptions, type ShardPlace } from './shard-options.js';

export interface QueuetyOptions {
  /** A URL (`mysql://`, `mariadb://`, `postgres://`, `sqlite:PATH`), TypeORM options or a DataSource. The default is the app's. */
  database?: DatabaseOption;
  /** The most connections that Queuety opens to a server. The default is the driver's own limit, or else 16. */
  poolSize?: number;
  /** Runs in all, the first included. The default is 3. */
  maxAttempts?: number;
  backoff?: Backoff;
  /** The timeout of jobs that set none. The default is 300 seconds. */
  maxExecutionTime?: Duration;
  /** How long a frozen or cut-off worker keeps its jobs. The default is 600 seconds. */
  staleTimeout?: Duration;
  /** The longest pause between the polls of the one idle worker that watches for jobs. The default is 0.1 seconds. */
  sleep?: Duration;
  /** Runs jobs in this process too. */
  worker?: boolean | AppWorkerOptions;
  /** Wraps every job. */
  middleware?: MiddlewareEntry[];
  /** Carries a tenant or a request's id from each dispatch to its job. */
  metadata?: MetadataOptions<AnyPayload>;
  /** Every dispatch that is made while this returns a transaction joins it. */
  transaction?: () => AppTransaction | null | undefined;
  /** The most `costUnits` that may be processing at once, by queue and by concurrency group. */
  budgets?: { queues?: Record<string, number>; groups?: Record<string, number> };
  /** How long completed and cancelled jobs stay. The default is 7 days. */
  retention?: Duration;
  maxPayloadBytes?: number;
  /** Encrypts all that users put into the queue. The default is `QUEUETY_ENCRYPTION_KEYS`, or else no encryption. */
  encryption?: EncryptionOptions;
  /** Creates and upgrades the tables at start-up. The default is true. */
  migrate?: boolean;
  tablePrefix?: string;
  /** PostgreSQL's schema for the tables. By default, existing tables are used where they are, and new ones go in the DataSource's schema or in `queuety`. */
  schema?: string;
  /** Further queues, each in a schema or a database of its own. `queuety.shard(name)` reaches them. */
  shards?: Record<string, ShardOptions>;
}

export interface Configuration {
  settings: Settings;
  database: DatabaseTarget | undefined;
  poolSize: number | undefined;
  worker: CheckedWorkerOptions | undefined;
  migrate: boolean;
  keys: readonly Buffer[];
  tablePrefix: string;
  schema: string | undefined;
  /** By name, the default shard first. */
  shards: ReadonlyMap<string, ShardPlace>;
}

const checkWorker: Check<CheckedWorkerOptions | undefined> = (value, label) => {
  if (typeof value === 'boolean') return value ? {} : undefined;
  return checkAppWorker(value, label);
};

export const DEFAULT_PREFIX = 'queuety_';

// Identifiers have 64 characters, and the longest index name takes 20.
export const checkPrefix: Check<string> = (value, label) =>
  typeof value === 'string' && /^\w{0,40}$/.test(value)
    ? value
    : refuse(label, 'up to 40 letters, digits and underscores', value);

const checkOptions = shapeOf({
  // A blank variable passed on, as in `database: process.env.URL`, names no database.
  database: (value, label) => (value === '' ? undefined : checkDatabase(value, label)),
  poolSize: checkCount,
  maxAttempts: checkCount,
  backoff: checkBackoff,
  maxExecutionTime: checkPositiveDuration,
  staleTimeout: checkPositiveDuration,
  sleep: checkPositiveDuration,
  worker: checkWorker,
  middleware: checkMiddleware,
  metadata: shapeOf({ capture: checkFunction<() => unknown>, run: checkFunction<MetadataOptions['run']> }),
  transaction: checkFunction<() => unknown>,
  budgets: shapeOf({ queues: mapOf(checkCount), groups: mapOf(checkCount) }),
  retention: checkDuration,
  maxPayloadBytes: checkCount,
  migrate: checkBoolean,
  encryption: checkEncryption,
  tablePrefix: checkPrefix,
  schema: checkName,
  shards: checkShards,
});

function variable<T>(name: string, check: Check<T>): T | undefined {
  const text = process.env[name]?.trim();
  return text ? check(text, name) : undefined;
}

/** A strategy, or a list such as `10,30,1m`. */
const checkBackoffText: typeof checkBackoff = (value, label) =>
  checkBackoff(
    /\d/.test(value as string) ? (value as string).replace(/^\[|\]$/g, '').split(',') : value,
    label,
  );

/** Provided globally by whatever hosts the app: `runWorker`, the command line or the test kit. */
export interface Overrides {
  /** These beat the app's own. */
  options: QueuetyOptions;
  isTestKit?: boolean;
  /** Takes over a bad option, which Nest would otherwise log with a stack. */
  onRefusal?(error: unknown): Promise<never>;
}

export function configure(given: QueuetyOptions | undefined, overrides?: Overrides): Configuration {
  const merged: Record<string, unknown> = {
    ...checkObject(given ?? {}, 'QueuetyModule'),
    ...overrides?.options,
  };
  // The test kit has replaced the database by one in memory, and each shard gets another.
  if (overrides?.isTestKit && merged.shards) {
    const names = Object.keys(checkObject(merged.shards, 'QueuetyModule.shards'));
    merged.shards = Object.fromEntries(names.map((name) => [name, { database: merged.database }]));
  }
  const options = checkOptions(merged, 'QueuetyModule');
  return {
    database: options.database ?? variable('QUEUETY_DATABASE_URL', checkDatabase),
    poolSize: options.poolSize,
    worker: options.worker,
    migrate: options.migrate ?? true,
    keys: options.encryption ?? variable('QUEUETY_ENCRYPTION_KEYS', checkKeyList) ?? [],
    tablePrefix: options.tablePrefix ?? DEFAULT_PREFIX,
    schema: options.schema,
    shards: new Map([[DEFAULT_SHARD, {}], ...(options.shards ?? [])]),
    settings: {
      maxAttempts: options.maxAttempts,
      backoff: options.backoff ?? variable('QUEUETY_RETRY_BACKOFF', checkBackoffText) ?? 'exponential',
      timeoutMs:
        options.maxExecutionTime ?? variable('QUEUETY_MAX_EXECUTION_TIME', checkPositiveDuration) ?? 300_000,
      staleMs: options.staleTimeout ?? variable('QUEUETY_STALE_TIMEOUT', checkPositiveDuration) ?? 600_000,
      sleepMs: options.sleep ?? variable('QUEUETY_WORKER_SLEEP', checkPositiveDuration) ?? 100,
      middleware: options.middleware ?? [],
      queueBudgets: options.budgets?.queues ?? new Map(),
      groupBudgets: options.budgets?.groups ?? new Map(),
      retentionMs: options.retention ?? 7 * 86_400_000,
      maxPayloadBytes: options.maxPayloadBytes ?? 4 * 2 ** 20,
      metadata: options.metadata ?? {},
      transaction: options.transaction,
      isTestKit: overrides?.isTestKit ?? false,
    },
  };
}
