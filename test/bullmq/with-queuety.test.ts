import { AsyncLocalStorage } from 'node:async_hooks';
import { Priority } from 'queuety';
import * as layer from 'queuety/bullmq';
import { expect, it, onTestFinished } from 'vitest';
import { bootDashboard } from '../dashboard/support.js';
import { boot, eventually, handler } from '../support/app.js';
import { onEveryEngine, onEveryServer, onSqlite } from '../support/engines.js';
import { allJobs, appDataSource, orderIds } from '../support/jobs.js';
import { addAll, countsOf, fail, gate, HOUR, namesOf, toolsFor } from './support.js';

const bull = toolsFor(layer);
const levelsIn = async (queuety) => (await allJobs(queuety)).map(({ priority }) => priority);

onEveryServer('Adding through the layer', (database) => {
  it('joins the ambient transaction', async () => {
    const dataSource = await appDataSource(database);
    const ambient = new AsyncLocalStorage<any>();
    await boot(database, { transaction: () => ambient.getStore() });
    const queue = bull.queue();
    const place = (id: number, last: () => unknown) =>
      dataSource.transaction((manager) =>
        ambient.run(manager, async () => {
          await manager.query(`INSERT INTO orders VALUES (${id})`);
          await queue.add('plain', id);
          await queue.add('keyed', id, { jobId: 'order' });
          await queue.add('prioritized', id, { priority: 10 - id });
          await queue.addBulk([{ name: 'listed', data: id }]);
          await last();
        }),
      );

    await expect(place(1, () => fail('Undo.'))).rejects.toThrow('Undo.');
    expect(await countsOf(queue)).toEqual({});
    await place(2, async () => expect(await ambient.exit(() => countsOf(queue))).toEqual({}));
    const worker = bull.worker((job) => job.data);
    await worker.hears('completed', 4);
    expect(worker.runs).toEqual(['plain', 'keyed', 'listed', 'prioritized']);
    expect(worker.heard.completed.map(([, id]) => id)).toEqual([2, 2, 2, 2]);
    expect(await orderIds(dataSource)).toEqual([2]);
  });

  it('keeps the order of priorities that are first used inside one transaction', async () => {
    const dataSource = await appDataSource(database);
    const ambient = new AsyncLocalStorage<any>();
    const { queuety } = await boot(database, { transaction: () => ambient.getStore() });
    const queue = bull.queue();
    await dataSource.transaction((manager) =>
      ambient.run(manager, async () => {
        for (const priority of [30, 20, 10]) await queue.add(`${priority}`, {}, { priority });
      }),
    );
    // The layer can move these jobs only after the commit.
    await eventually(async () => expect(new Set(await levelsIn(queuety)).size).toBe(3));
    const worker = bull.worker();
    await worker.hears('completed', 3);
    expect(worker.runs).toEqual(['10', '20', '30']);
  });
});

onEveryEngine('A job from the layer', (database) => {
  it('is taken over by a @QueuetyHandler, while the processor keeps the other names', async () => {
    const before = await boot(database);
    const queue = bull.queue({ defaultJobOptions: { attempts: 2 } });
    await queue.add('welcome', 'added before', { jobId: 'user-1' });
    await queue.add('digest', {});
    await before.close();

    const handled: unknown[] = [];
    const Welcome = handler(
      'welcome',
      (payload, { attempt }) => (attempt === 1 ? fail() : handled.push(payload)),
      { queue: 'mail', backoff: [0] },
    );
    const { queuety } = await boot(database, { providers: [Welcome] });
    const worker = bull.worker();
    await queue.add('welcome', 'added after');
    await queuety.dispatch('welcome', 'dispatched').maxAttempts(2);
    await eventually(async () => expect(await countsOf(queue)).toEqual({ completed: 4 }));
    expect(handled.sort()).toEqual(['added after', 'added before', 'dispatched']);
    expect(worker.runs).toEqual(['digest']);
    expect(await queue.getJobState('user-1')).toBe('completed');
  });

  it('stays with its processor if a handler on another queue has its name', async () => {
    const Elsewhere = handler('send', () => fail(), { queue: 'sms' });
    await boot(database, { providers: [Elsewhere], worker: true });
    await bull.queue().add('send', {});
    const worker = bull.worker();
    await worker.hears('completed');
    expect(worker.runs).toEqual(['send']);
  });
});

onSqlite('A job from the layer', (database) => {
  it('is listed in the dashboard under its own name, with its queue and its state', async () => {
    const { view } = await bootDashboard(database);
    await addAll(bull.queue(), ['welcome', 'Weekly digest']);
    await bull.worker((job) => job.name === 'welcome' || fail()).hears('failed');
    expect((await view('jobs')).jobs).toMatchObject([
      { handler: 'Weekly digest', queue: 'mail', status: 'buried' },
      { handler: 'welcome', queue: 'mail', status: 'completed' },
    ]);
    expect((await view('jobs', { handler: 'welcome' })).jobs).toHaveLength(1);
  });

  it('has its signal aborted when it is cancelled in Queuety, and then counts as gone', async () => {
    const { queuety } = await boot(database);
    const job = await bull.queue().add('slow', {});
    let given;
    const worker = bull.worker((_job, _token, signal) => ((given = signal), held.opened));
    const held = gate();
    await worker.hears('active');
    await queuety.cancel(Number(job.id));
    await eventually(() => expect(given.aborted).toBe(true));
    expect(await job.getState()).toBe('unknown');
  });
});

onSqlite("The layer's removal of finished jobs", (database) => {
  it('deletes the jobs that a closed worker has left behind, and no others', async () => {
    const { queuety, advance } = await boot(database);
    const queue = bull.queue();
    await queue.add('removed', {}, { removeOnComplete: true });
    await queue.add('kept', {}, { removeOnFail: true });
    const first = bull.worker();
    await first.hears('completed', 2);
    await first.close();
    advance('5s');
    bull.worker();
    await eventually(async () => expect(await allJobs(queuety)).toMatchObject([{ handler: 'kept' }]));
  });
});

onSqlite("The layer's priorities", (database) => {
  it("follow the app's own mapping", async () => {
    const { queuety, logs } = await boot(database);
    const asked: unknown[] = [];
    layer.mapPriorities((priority, queue) => {
      asked.push(queue);
      return priority === 0 ? Priority.Normal : priority < 10 ? Priority.High : Priority.Low;
    });
    onTestFinished(() => layer.mapPriorities(undefined));
    const queue = bull.queue();
    for (const priority of [50, 20, undefined]) await queue.add(`${priority}`, {}, { priority });
    await queue.addBulk([9, 2, 1].map((priority) => ({ name: `${priority}`, data: {}, opts: { priority } })));
    const { Low, Normal, High } = Priority;
    expect(await levelsIn(queuety)).toEqual([Low, Low, Normal, High, High, High]);
    const worker = bull.worker();
    await worker.hears('completed', 6);
    expect(worker.runs).toEqual(['9', '2', '1', 'undefined', '50', '20']);
    expect(new Set(asked)).toEqual(new Set(['mail']));
    expect(logs.filter((line) => line.startsWith('warn'))).toEqual([]);
  });

  it('warn once that a fifth number shares a level', async () => {
    const { logs } = await boot(database);
    const queue = bull.queue();
    for (const priority of [10, 20, 30, 40, 25, 26]) await queue.add(`${priority}`, {}, { priority });
    const worker = bull.worker();
    await worker.hears('completed', 6);
    expect(worker.runs).toEqual(['10', '20', '25', '26', '30', '40']);
    expect(logs.filter((line) => line.includes('mapPriorities()'))).toHaveLength(1);
  });

  it('keep their order across a restart, and among adds that are made together', async () => {
    const first = await boot(database);
    await bull.queue().add('30', {}, { priority: 30 });
    await first.close();
    await boot(database);
    const queue = bull.queue();
    await Promise.all([40, 20, 10].map((priority) => queue.add(`${priority}`, {}, { priority })));
    await queue.add('later', {}, { delay: HOUR });
    const worker = bull.worker();
    await worker.hears('completed', 4);
    expect(worker.runs).toEqual(['10', '20', '30', '40']);
    expect(namesOf(await queue.getDelayed())).toEqual(['later']);
  });
});
