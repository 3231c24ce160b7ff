import { createRequire } from 'node:module';
import { isIP } from 'node:net';
import { resolve } from 'node:path';
import type * as BullMq from 'bullmq';
import type { Check } from '../../core/checks.js';
import { InvalidInputException, QueuetyException } from '../../core/exceptions.js';
import { describeThrown } from '../../core/job-error.js';

const COMMAND_TIMEOUT_MS = 60_000;

/** The parts are passed one by one, because a BullMQ that does not know the option `url` would connect to localhost. */
export const checkRedisUrl: Check<BullMq.RedisOptions> = (value, label) => {
  const url = URL.parse(String(value));
  const family = url?.searchParams.get('family') ?? '0';
  url?.searchParams.delete('family');
  const isValid =
    url?.hostname && /^rediss?:$/.test(url.protocol) && /^(\/\d*)?$/.test(url.pathname) && !url.search;
  // The URL may hold a password, so it is not quoted.
  if (!isValid || !/^[046]$/.test(family))
    throw new InvalidInputException(
      `${label} must be a URL such as redis://HOST:6379/0, or rediss:// for TLS. Its only parameter can be family.`,
    );
  const host = url.hostname.replace(/^\[|\]$/g, '');
  return {
    host,
    port: Number(url.port || 6379),
    db: Number(url.pathname.slice(1)),
    family: Number(family),
    username: decodeURIComponent(url.username) || undefined,
    password: decodeURIComponent(url.password) || undefined,
    ...(url.protocol === 'rediss:' && { tls: { servername: isIP(host) ? undefined : host } }),
  };
};

/** Loads the release of BullMQ that the app has, which is the one that can read what the app has stored. */
export function loadBullMq(moduleFile = 'package.json'): typeof BullMq {
  const require = createRequire(resolve(moduleFile));
  try {
    require.resolve('bullmq');
  } catch {
    throw new QueuetyException(
      "This command reads Redis with your app's package bullmq, which was not found. Run it in the app's folder, after: npm install bullmq ioredis",
    );
  }
  const bullMq = require('bullmq') as typeof BullMq;
  if (typeof bullMq.Queue?.prototype.getJobSchedulersCount === 'function') return bullMq;
  throw new QueuetyException(
    "Your app's bullmq is too old for this command, because it cannot list job schedulers. Run: npm install bullmq@5",
  );
}

/** Gives `work` a queue that is opened without writing to Redis. A lost connection fails the command, which can be repeated. */
export async function withSourceQueue<T>(
  bullMq: typeof BullMq,
  name: string,
  { redis, prefix }: { redis: BullMq.RedisOptions; prefix: string },
  work: (queue: BullMq.Queue) => Promise<T>,
): Promise<T> {
  const connection = { ...redis, retryStrategy: () => null, commandTimeout: COMMAND_TIMEOUT_MS };
  const queue = new bullMq.Queue(name, { connection, prefix, skipMetasUpdate: true });
  let firstError: unknown;
  queue.on('error', (error) => (firstError ??= error));
  try {
    await queue.waitUntilReady().catch((error: unknown) => (firstError ??= error));
    // A database number that the server lacks is reported only by the event, and the client then reads database 0.
    if (firstError) {
      const { name: kind, message } = describeThrown(firstError);
      throw new QueuetyException(`Cannot read Redis at ${redis.host}:${redis.port}. ${message || kind}`);
    }
    return await work(queue);
  } finally {
    await queue.close().catch(() => undefined);
  }
}
