import { expect, it, vi } from 'vitest';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { State } from '../../libs/queuety/src/store/schema/job-state.js';
import { reaches, startWorker } from '../faults/faulty-worker.js';
import { boot, eventually, handler, latch, range } from '../support/app.js';
import { onEveryServer } from '../support/engines.js';

/** An app with a worker. `calls` counts its polls, claims and chores, but not its heartbeats or its checks on the watcher. */
async function bootWorker(database, options) {
  const app = await boot(database, { worker: true, ...options });
  const { store } = app.app.get(ENGINE).shard();
  const spies = [vi.spyOn(store, 'read'), vi.spyOn(await store.driver(), 'inOneTrip')];
  return { ...app, calls: () => spies.reduce((sum, { mock }) => sum + mock.calls.length, 0) };
}

/** Runs some jobs one after the other, until `count` of the workers have meanwhile left the database alone. Returns the rest. */
function untilQuiet(count: number, workers, queuety) {
  return eventually(async () => {
    const before = workers.map(({ calls }) => calls());
    for (const _job of range(3))
      await reaches(queuety, await queuety.dispatch('quick'), { status: 'completed' });
    const quiet = workers.filter(({ calls }, at) => calls() === before[at] && before[at] > 0);
    expect(quiet).toHaveLength(count);
    return workers.filter((worker) => !quiet.includes(worker));
  }, 20_000);
}

onEveryServer('idle workers', (database) => {
  it.each([
    ['the default pool', undefined],
    ['a pool of two connections', 2],
  ])('leave the jobs and the polls to one watcher, with %s', async (_name, poolSize) => {
    const { queuety } = await boot(database);
    const workers: unknown[] = [];
    for (const _worker of range(3))
      workers.push(await bootWorker(database, { poolSize, providers: [handler('quick')] }));

    await untilQuiet(2, workers, queuety);
  });

  it('share a burst of long jobs, because a full watcher hands over', async () => {
    const { queuety } = await boot(database);
    const { open, opened } = latch();
    let started = 0;
    const providers = [handler('quick'), handler('long', () => (started++, opened))];
    const workers: unknown[] = [];
    for (const _worker of range(3))
      workers.push(await bootWorker(database, { worker: { concurrency: 2 }, providers }));
    await untilQuiet(2, workers, queuety);

    await queuety.batch(range(6).map(() => ({ handler: 'long' })));

    await eventually(() => expect(started).toBe(6)).finally(open);
  });

  it('rerun the jobs whose completion a failover has lost, also while another worker polls for them', async () => {
    const { queuety } = await boot(database);
    const { open, opened } = latch();
    let started = 0;
    const providers = [handler('quick'), handler('long', () => (started++, opened))];
    const workers: unknown[] = [];
    for (const _worker of range(2))
      workers.push(await bootWorker(database, { worker: { concurrency: 2 }, providers }));
    const ids = await queuety.batch(range(4).map(() => ({ handler: 'long' })));
    await eventually(() => expect(started).toBe(4)).finally(open);
    for (const id of ids) await reaches(queuety, id, { status: 'completed' });
    await untilQuiet(1, workers, queuety);

    await database.query(`UPDATE queuety_jobs SET state = ${State.Processing} WHERE handler = 'long'`);

    await eventually(() => expect(started).toBe(8), 30_000);
  });

  it('have a watcher each if their handlers or queues differ', async () => {
    const { queuety } = await boot(database);
    await boot(database, { worker: { queues: ['default'] }, providers: [handler('mail')] });
    await boot(database, { worker: { queues: ['default'] }, providers: [handler('pdf')] });
    await boot(database, { worker: { queues: ['bulk'] }, providers: [handler('mail')] });

    for (const [name, queue] of [
      ['mail', 'default'],
      ['pdf', 'default'],
      ['mail', 'bulk'],
    ])
      await reaches(queuety, await queuety.dispatch(name).onQueue(queue), { status: 'completed' });
  });

  it('take over from a watcher that is alive but cannot claim', async () => {
    const { queuety } = await boot(database);
    const workers: unknown[] = [];
    for (const _worker of range(2))
      workers.push(await bootWorker(database, { providers: [handler('quick')] }));
    const [watcher] = await untilQuiet(1, workers, queuety);

    const driver = await watcher.app.get(ENGINE).shard().store.driver();
    vi.mocked(driver.inOneTrip).mockRejectedValue(new Error('Every claim fails.'));
    const id = await queuety.dispatch('quick');

    await eventually(
      async () => expect(await queuety.find(id)).toMatchObject({ status: 'completed' }),
      15_000,
    );
  });

  it('take over the jobs and the chores of a watcher that is frozen', async () => {
    const { queuety } = await boot(database);
    const watcher = startWorker(database);
    await reaches(queuety, await queuety.dispatch('quick'), { status: 'completed' });
    const other = startWorker(database);
    await eventually(async () =>
      expect(await database.query('SELECT id FROM queuety_workers')).toHaveLength(2),
    );

    watcher.child.kill('SIGSTOP');
    await queuety.schedule('tick', { handler: 'quick', every: 1 });

    await eventually(() => expect(other.valuesOf('started')).not.toEqual([]));
  });
});
