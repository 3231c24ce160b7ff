import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, beforeEach, describe } from 'vitest';

const HOST = '127.0.0.1';

export interface TestRedis {
  /** Pass this to every BullMQ class, so that none connects to its default address. */
  connection: { host: string; port: number };
  url: string;
  /** Reads or changes the server behind BullMQ's back. */
  client: Redis;
}

/** In CI a missing server must fail the tests, and not leave them out. */
export const canRunRedis = process.env.CI === 'true' || !spawnSync('redis-server', ['--version']).error;

async function freePort() {
  const probe = createServer().listen(0, HOST);
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

/** Starts a throw-away server that saves nothing. */
export async function startRedis(): Promise<TestRedis & { stop(): Promise<void> }> {
  const port = await freePort();
  const folder = mkdtempSync(join(tmpdir(), 'queuety-redis-'));
  const server = spawn('redis-server', ['--bind', HOST, '--port', `${port}`, '--save', '', '--dir', folder]);
  const ended = new Promise((resolve) => server.on('close', resolve)).then(() =>
    rmSync(folder, { recursive: true, force: true }),
  );
  await new Promise<void>((resolve, reject) => {
    let log = '';
    server.stdout.setEncoding('utf8').on('data', (text) => {
      log += text;
      if (log.includes('Ready to accept connections')) resolve();
    });
    server.on('error', reject).on('close', () => reject(new Error(`redis-server did not start:\n${log}`)));
  });
  const connection = { host: HOST, port };
  const client = new Redis(connection);
  return {
    connection,
    url: `redis://${HOST}:${port}`,
    client,
    async stop() {
      client.disconnect();
      server.kill('SIGKILL');
      await ended;
    },
  };
}

/** Tests that share a Redis server of their own, which is emptied before each test. */
export function onRedis(title: string, define: (redis: TestRedis) => void) {
  if (!canRunRedis) return void describe.todo(`${title} on Redis (needs redis-server)`);
  describe(`${title} on Redis`, () => {
    const redis = {} as Awaited<ReturnType<typeof startRedis>>;
    beforeAll(async () => void Object.assign(redis, await startRedis()));
    beforeEach(async () => void (await redis.client.flushall()));
    afterAll(() => redis.stop?.());
    define(redis);
  });
}
