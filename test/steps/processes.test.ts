import { expect, it } from 'vitest';
import { fileSignal, reaches } from '../faults/faulty-worker.js';
import { boot, eventually, range } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { start } from '../support/processes.js';
import { bootFlow } from './support.js';

const startWorker = (database, env = {}) =>
  start(new URL('worker.mjs', import.meta.url), { env: { QUEUETY_DATABASE_URL: database.url, ...env } });

onSqlite("a workflow in a worker's process", (database) => {
  it('is handed back at its next step after SIGTERM, also if it is isolated', async () => {
    const { queuety } = await boot(database);
    const finish = fileSignal();
    const ids = await queuety.batch(
      ['forty', 'forty isolated'].map((handler) => ({ handler, payload: { signal: finish.path } })),
    );
    const worker = startWorker(database);
    await eventually(() => expect(worker.records).toHaveLength(2));
    const exited = worker.kill('SIGTERM');
    setTimeout(() => finish.give(), 500);
    expect(await exited).toMatchObject({ code: 0 });
    expect(worker.records).toEqual([{ step: 0 }, { step: 0 }]);
    for (const id of ids) {
      expect(await queuety.find(id)).toMatchObject({ status: 'pending', attempts: 0 });
      expect(await queuety.steps(id)).toMatchObject([{ name: 'step 0', status: 'completed' }]);
    }
  });

  it('outlasts its timeout and the watchdog in short steps, with one payload and one log line, also if it is isolated', async () => {
    const { queuety } = await boot(database);
    startWorker(database);
    for (const handler of ['blocking', 'blocking isolated']) {
      const id = await queuety.dispatch(handler, {});
      const key = await queuety.result(id, { timeout: '1m' });
      await reaches(queuety, id, { status: 'completed', logs: [{ text: key }] });
    }
  });

  it('resumes with 40 MB of outcomes, beside nine more, under a heap of 256 MiB', async () => {
    const { queuety } = await bootFlow(database, async (context) => {
      await Promise.all(range(40).map((n) => context.step(`step ${n}`, () => '')));
      await context.waitFor('go');
    });
    const ids = await queuety.batch(range(10).map(() => ({ handler: 'flow' })));
    await queuety.flush();
    await database.query("UPDATE queuety_jobs SET handler = 'large'");
    await database.query("UPDATE queuety_steps SET outcome = ? WHERE kind = 'step'", [
      JSON.stringify('x'.repeat(1e6)),
    ]);
    for (const id of ids) await queuety.send(id, 'go');

    const worker = startWorker(database, { NODE_OPTIONS: '--max-old-space-size=256' });
    const results = Promise.all(ids.map((id) => queuety.result(id, { timeout: '1m' })));
    expect(await Promise.race([results, worker.exited])).toEqual(ids.map(() => 40e6));
  });
});
