import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { serverEngines } from '../support/engines.js';
import { startProxy } from '../support/proxy.mjs';
import { databaseFor } from './database.mjs';

it.runIf(process.env.QUEUETY_TEST_OWN_SERVERS && serverEngines.includes('postgres'))(
  'does not let a stalled connection log in to the old primary during a failover on postgres',
  async () => {
    const folder = mkdtempSync(join(tmpdir(), 'queuety-failover-'));
    const database = databaseFor({ engine: 'postgres', port: 0 }, folder);
    const proxy = await startProxy(() => database.port);
    onTestFinished(async () => {
      await proxy.close();
      await database.stop();
      rmSync(folder, { recursive: true });
    });
    await database.create();

    proxy.stall();
    const client = new pg.Client(database.urlThrough(proxy)).on('error', () => {});
    const login = client.connect();
    await expect.poll(() => proxy.clients.open).toBe(1);

    await database.failOver(async () => {
      proxy.resume();
      await expect(login.then(() => 'logged in')).rejects.toThrow(/Connection terminated/);
      await database.replica.stopFollowing();
    });
  },
);
