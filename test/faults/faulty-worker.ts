import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { idsOf } from '../../libs/queuety/src/core/collections.js';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { WORKERS } from '../../libs/queuety/src/store/schema/entities.js';
import { sql } from '../../libs/queuety/src/db/sql.js';
import { readWorkers } from '../../libs/queuety/src/store/workers/roster.js';
import { eventually } from '../support/app.js';
import { isAlive, start } from '../support/processes.js';
import { startProxy } from '../support/proxy.mjs';
import { openSqlite } from '../support/sqlite.js';

export function startWorker(database: { url: string }, args: string[] = [], env = {}) {
  const worker = start(new URL('worker.mjs', import.meta.url), {
    args,
    env: { QUEUETY_DATABASE_URL: database.url, ...env },
  });
  const recorded = (fields: object) =>
    eventually(() => expect(worker.records).toContainEqual(expect.objectContaining(fields)));
  let clockOffset = 0;
  return Object.assign(worker, {
    valuesOf: (key: string) => worker.records.filter((record) => key in record).map((record) => record[key]),
    recorded,
    /** Moves the process's clock, also backwards. */
    advance(seconds: number) {
      worker.child.stdin.write(`${seconds}\n`);
      return recorded({ clockOffset: (clockOffset += seconds) });
    },
  });
}

export async function behindProxy(database) {
  const url = new URL(database.url);
  const proxy = await startProxy(Number(url.port));
  onTestFinished(proxy.close);
  return Object.assign(proxy, {
    url: Object.assign(url, { port: proxy.port }).href,
    goAway: () => (proxy.refuse(), proxy.cut()),
  });
}

/** A file that does not exist until the test says so, which a handler in another process can watch for. */
export function fileSignal() {
  const folder = mkdtempSync(join(tmpdir(), 'queuety-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const path = join(folder, 'signal');
  return { path, give: () => writeFileSync(path, '') };
}

export function reaches(queuety, id: number, fields: object) {
  return eventually(async () => expect(await queuety.find(id)).toMatchObject(fields));
}

/** Runs the app's clock at ten times its speed until `work` ends. Its worker's heartbeats keep pace. */
export async function fastForward<T>({ app }, work: Promise<T>): Promise<T> {
  const { clock, store } = app.get(ENGINE).shard();
  const timer = setInterval(() => {
    clock.advance(450);
    // A worker looks for revocations with a heartbeat.
    store.afterCommit$.next({ events: [], ready: [], shouldPoll: false, revoked: true });
  }, 50);
  return work.finally(() => clearInterval(timer));
}

/**
 * A server that is in the middle of a statement for a killed worker holds that worker's lock until the statement ends.
 * A worker without a lock looks lost only after some seconds of silence, so its last heartbeat is moved back.
 */
async function serverHasNoticedDeaths({ app }) {
  const { store } = app.get(ENGINE).shard();
  const dead = (await store.read(readWorkers)).filter(({ pid }) => !isAlive(pid));
  const lockers = idsOf(dead.filter(({ hasPresence }) => hasPresence));
  const lockless = idsOf(dead.filter(({ hasPresence }) => !hasPresence));
  await store.read((session) =>
    session.run(sql`UPDATE ${WORKERS} SET heartbeat_at = heartbeat_at - 15000 WHERE id IN (${lockless})`),
  );
  await eventually(async () => expect(await (await store.driver()).absent(lockers)).toEqual(lockers));
}

/** Calls `recover()`, without waiting out the seconds for which it observes. */
export async function recoverNow(app): Promise<number> {
  await serverHasNoticedDeaths(app);
  return fastForward(app, app.queuety.recover());
}

/** Resolves when a worker has judged all the others, which it shows by removing one that is lost at once. */
export async function recoveryHasRun(database) {
  await database.query(`
    INSERT INTO queuety_workers (id, host, pid, profile, has_presence, stale_ms, started_at, heartbeat_at)
    VALUES (1, 'decoy', 0, '{"handlers":[],"queues":[],"schedules":[]}', 0, 1, 0, 0)`);
  await eventually(async () =>
    expect(await database.query('SELECT id FROM queuety_workers WHERE id = 1')).toEqual([]),
  );
}

/** Returns the function that puts the tables back as they are now, like a restore or a replica that lags. */
export async function backUp(database) {
  const isSqlite = database.engine === 'sqlite';
  const tables = ['jobs', 'keys', 'limits', 'wait_lists', 'hooks', 'revocations', 'workers'];
  for (const table of tables)
    await database.query(`CREATE TABLE saved_${table} AS SELECT * FROM queuety_${table}`);
  const [{ last_id: lastId }] = await database.query(
    'SELECT COALESCE(MAX(id), 0) AS last_id FROM saved_jobs',
  );
  const copy = tables
    .map((table) => `DELETE FROM queuety_${table}; INSERT INTO queuety_${table} SELECT * FROM saved_${table}`)
    .join(';');
  return async () => {
    if (database.type === 'postgres')
      return database.query(
        `BEGIN; LOCK ${tables.map((table) => `queuety_${table}`)}; ${copy}; SELECT setval('queuety_jobs_id_seq', ${lastId + 1}, false); COMMIT`,
      );
    if (!isSqlite)
      return database.query(
        `BEGIN; ${copy}; COMMIT; ALTER TABLE queuety_jobs AUTO_INCREMENT = ${lastId + 1}`,
      );
    const file = openSqlite(database.url);
    file.exec(
      `BEGIN IMMEDIATE; ${copy}; UPDATE sqlite_sequence SET seq = ${lastId} WHERE name = 'queuety_jobs'; COMMIT`,
    );
    file.close();
  };
}

/** Stands for the provider of this name in the worker. */
export class ChainWatcher {
  handle() {}
}
