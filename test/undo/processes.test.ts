import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { fileSignal, reaches, recoverNow } from '../faults/faulty-worker.js';
import { boot } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { start } from '../support/processes.js';

onSqlite("an undo in a worker's process", (database) => {
  const startWorker = () =>
    start(new URL('worker.mjs', import.meta.url), { env: { QUEUETY_DATABASE_URL: database.url } });
  const deedsOf = ({ records }) => records.map(({ did }) => did);

  async function cancelledWhileCharging(handler: string) {
    const app = await boot(database);
    const finish = fileSignal();
    const id = await app.queuety.dispatch(handler, { signal: finish.path });
    const worker = startWorker();
    await worker.printed('"charge"');
    await app.queuety.cancel(id);
    return { app, finish, id, worker };
  }

  async function crashedWhileCharging(handler: string) {
    const { app, finish, id, worker } = await cancelledWhileCharging(handler);
    await worker.kill('SIGKILL');
    finish.give();
    await recoverNow(app);
    const next = startWorker();
    await next.printed('"release"');
    return { queuety: app.queuety, id, worker, next };
  }

  it('runs the charge that a crash has cut off again, with its key, and refunds it', async () => {
    const { queuety, id, worker, next } = await crashedWhileCharging('checkout');
    await reaches(queuety, id, { status: 'cancelled', undo: 'done' });
    expect(deedsOf(next)).toEqual(['charge', 'refund', 'release']);
    expect(next.records[0].key).toBe(worker.records[1].key);
  });

  it('starts the step of a job with one attempt again only at retry()', async () => {
    const { queuety, id, next } = await crashedWhileCharging('once');
    await reaches(queuety, id, { undo: 'failed' });
    expect(deedsOf(next)).toEqual(['release']);
    expect((await queuety.steps(id))[1].error.message).toContain('may have had its effect');
    await queuety.retry(id);
    await reaches(queuety, id, { undo: 'done' });
    await next.printed('"refund"');
    expect(deedsOf(next)).toEqual(['release', 'charge', 'refund']);
  });

  it('lets the running step of an isolated job finish, and runs in a child process too', async () => {
    const { app, finish, id, worker } = await cancelledWhileCharging('isolated');
    // Longer than it takes the worker to learn of the cancellation and to kill any other isolated job.
    await sleep(3500);
    finish.give();
    await reaches(app.queuety, id, { undo: 'done' });
    await worker.printed('"release"');
    expect(deedsOf(worker)).toEqual(['reserve', 'charge', 'refund', 'release']);
    expect(worker.records.map(({ pid }) => pid)).not.toContain(worker.child.pid);
  });
});
