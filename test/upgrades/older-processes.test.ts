import { describe, expect, it, onTestFinished } from 'vitest';
import { boot } from '../support/app.js';
import { connectTo, tablesOf } from '../support/engines.js';
import { start } from '../support/processes.js';
import { openSqlite } from '../support/sqlite.js';
import { allEngines, loadFixture } from './support.js';

const REFUSAL =
  /earlier release are running \(pid \d+ on worker-1\)\. Nothing was changed\. Stop those workers/;

/** A fixture has the row of the worker that was killed. `setWorker` makes that worker look alive or dead. */
async function withWorker(engine) {
  const database = await loadFixture('0.2.0', engine);
  const setWorker = ({ silentMs, hasLock = true }) =>
    database.query(
      `UPDATE queuety_workers SET heartbeat_at = ${Date.now() - silentMs}, has_presence = ${Number(hasLock)}`,
    );
  return { database, setWorker, workerId: Number(database.rows.queuety_workers[0].id) };
}

/** Takes the lock of a worker as 0.1.0 and 0.2.0 do. Returns the function that frees it. */
async function holdOlderLock({ engine, url }, id) {
  if (engine === 'sqlite') {
    const file = openSqlite(`${url}-worker-${id}`);
    file.exec('BEGIN EXCLUSIVE');
    return () => file.close();
  }
  const connection = await connectTo(url);
  onTestFinished(() => connection.end());
  const [take, free] =
    engine === 'postgres'
      ? [`SELECT pg_advisory_lock(${0x11 * 2 ** 48 + id})`, 'SELECT pg_advisory_unlock_all()']
      : [`DO GET_LOCK('queuety:worker:${id}', 0)`, 'DO RELEASE_ALL_LOCKS()'];
  await connection.query(take);
  return () => connection.query(free);
}

describe.each(allEngines)('a process of an earlier release on %s', (engine) => {
  it('stops the migration while its worker is alive, and cannot dispatch afterwards', async () => {
    const { database, setWorker, workerId } = await withWorker(engine);
    const tables = await tablesOf(database);
    // Behind a pooler there are no locks, and the heartbeat decides.
    const hasLock = !database.isPooled;
    const release = hasLock ? await holdOlderLock(database, workerId) : () => {};
    await setWorker({ silentMs: hasLock ? 120_000 : 10_000, hasLock });

    await expect(boot(database)).rejects.toThrow(REFUSAL);
    expect(await tablesOf(database)).toEqual(tables);
    await release();
    await setWorker({ silentMs: 5000 });
    await boot(database);

    // Every dispatch of 0.1.0 and 0.2.0 names these columns.
    const dispatch = `
      INSERT INTO queuety_jobs (handler, queue, state, tier, max_attempts, created_at, available_at, payload)
      VALUES ('mail', 'default', 4, 2, 3, 0, 0, 'null')`;
    await expect(database.query(dispatch)).rejects.toThrow('tier');
  });
});

describe('an older worker that holds no lock', () => {
  it('counts as alive for 30 seconds behind a pooler, also for the command line', async () => {
    const { database, setWorker } = await withWorker('sqlite');
    await setWorker({ silentMs: 5000, hasLock: false });
    const running = start('dist/esm/cli/main.js', { args: ['migrate', '--database', database.url] });
    expect(await running.exited).toMatchObject({ code: 1 });
    expect(running.stderr).toMatch(REFUSAL);
    expect(running.stderr).toContain('counts as running for 30 seconds');

    await setWorker({ silentMs: 31_000, hasLock: false });
    await boot(database);
  });

  it('counts as alive if it has lost its lock and its heartbeats go on', async () => {
    const { database, setWorker } = await withWorker('sqlite');
    await setWorker({ silentMs: 0 });
    const heart = setInterval(() => setWorker({ silentMs: 0 }), 200);
    onTestFinished(() => clearInterval(heart));
    await expect(boot(database)).rejects.toThrow(REFUSAL);
  });
});
