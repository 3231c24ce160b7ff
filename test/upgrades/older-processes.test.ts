import { describe, expect, it, onTestFinished } from 'vitest';
import { boot } from '../support/app.js';
import { connectTo, mysqlEngines, tablesOf } from '../support/engines.js';
import { start } from '../support/processes.js';
import { allEngines, loadFixture, unopenedStore } from './support.js';

const REFUSAL =
  /earlier release are running \(pid \d+ on worker-1\)\. Nothing was changed\. Stop those workers/;

/** A fixture has the row of the worker that was killed. `setWorker` makes that worker look alive or dead. */
async function withWorker(version, engine) {
  const database = await loadFixture(version, engine);
  const setWorker = ({ silentMs, hasLock = true }) =>
    database.query(
      `UPDATE queuety_workers SET heartbeat_at = ${Date.now() - silentMs}, has_presence = ${Number(hasLock)}`,
    );
  return { database, setWorker, workerId: Number(database.rows.queuety_workers[0].id) };
}

describe.each(allEngines)('a process of an earlier release on %s', (engine) => {
  it('stops the migration while its worker is alive, and cannot dispatch afterwards', async () => {
    const { database, setWorker, workerId } = await withWorker('0.2.0', engine);
    const tables = await tablesOf(database);
    const driver = await (await unopenedStore(database)).connect();
    onTestFinished(() => driver.close());
    const presence = driver.presence(workerId);
    // Behind a pooler there are no locks, and the heartbeat decides.
    const hasLock = await presence.use(async (_session, isHeld) => isHeld);
    await setWorker({ silentMs: hasLock ? 120_000 : 10_000, hasLock });

    await expect(boot(database)).rejects.toThrow(REFUSAL);
    expect(await tablesOf(database)).toEqual(tables);
    await presence.release();
    await setWorker({ silentMs: 5000 });
    await boot(database);

    // Every dispatch of 0.1.0 and 0.2.0 names these columns.
    const dispatch = `
      INSERT INTO queuety_jobs (handler, queue, state, tier, max_attempts, created_at, available_at, payload)
      VALUES ('mail', 'default', 4, 2, 3, 0, 0, 'null')`;
    await expect(database.query(dispatch)).rejects.toThrow('tier');
  });
});

describe.each(mysqlEngines)('a worker of 0.1.0 on %s', (engine) => {
  it('stops the migration by its lock, which has another name', async () => {
    const { database, setWorker, workerId } = await withWorker('0.1.0', engine);
    const connection = await connectTo(database.url);
    onTestFinished(() => connection.end());
    await connection.query(`DO GET_LOCK('queuety:worker:${workerId}', 0)`);
    await setWorker({ silentMs: 120_000 });
    await expect(boot(database)).rejects.toThrow(REFUSAL);
  });
});

describe('an older worker that holds no lock', () => {
  it('counts as alive for 30 seconds behind a pooler, also for the command line', async () => {
    const { database, setWorker } = await withWorker('0.2.0', 'sqlite');
    await setWorker({ silentMs: 5000, hasLock: false });
    const running = start('dist/esm/cli/main.js', { args: ['migrate', '--database', database.url] });
    expect(await running.exited).toMatchObject({ code: 1 });
    expect(running.stderr).toMatch(REFUSAL);
    expect(running.stderr).toContain('counts as running for 30 seconds');

    await setWorker({ silentMs: 31_000, hasLock: false });
    await boot(database);
  });

  it('counts as alive if it has lost its lock and its heartbeats go on', async () => {
    const { database, setWorker } = await withWorker('0.2.0', 'sqlite');
    await setWorker({ silentMs: 0 });
    const heart = setInterval(() => setWorker({ silentMs: 0 }), 200);
    onTestFinished(() => clearInterval(heart));
    await expect(boot(database)).rejects.toThrow(REFUSAL);
  });
});
