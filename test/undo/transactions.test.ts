import { expect, it } from 'vitest';
import { recoverNow } from '../faults/faulty-worker.js';
import { eventually, latch } from '../support/app.js';
import { onEveryServer } from '../support/engines.js';
import { appDataSource, orderIds } from '../support/jobs.js';
import { bootFlow, buriedWith, fail } from './support.js';

onEveryServer("a step in the app's transaction", (database) => {
  const book = (context, dataSource, manager, work = () => {}, options = {}) =>
    context.step('book', () => manager.query('INSERT INTO orders (id) VALUES (1)').then(work), {
      manager,
      undo: () => dataSource.query('DELETE FROM orders'),
      ...options,
    });

  it('is undone, and the replay leaves no transaction open', async () => {
    const dataSource = await appDataSource(database, { poolSize: 1 });
    const { queuety, settles } = await bootFlow(database, async (context) => {
      await dataSource.transaction('REPEATABLE READ', (manager) => book(context, dataSource, manager));
      await context.waitFor('go');
    });
    const id = await queuety.dispatch('flow');
    await queuety.flush();
    expect(await orderIds(dataSource)).toEqual([1]);
    await queuety.cancel(id);
    await settles(id, { undo: 'done' });
    expect(await orderIds(dataSource)).toEqual([]);
  });

  it.each([
    ['has been cancelled', (queuety, id) => queuety.cancel(id)],
    [
      'has been buried with its stalled worker',
      () => database.query('UPDATE queuety_jobs SET worker_id = 0, state = 7'),
    ],
  ])('is undone if it commits after the job %s', async (_how, end) => {
    const dataSource = await appDataSource(database);
    const [recorded, commit] = [latch(), latch()];
    const { queuety, settles } = await bootFlow(database, (context) =>
      dataSource.transaction(async (manager) => {
        await book(context, dataSource, manager);
        recorded.open();
        await commit.opened;
      }),
    );
    const id = await queuety.dispatch('flow');
    const working = queuety.flush();
    await recorded.opened;
    await end(queuety, id);
    commit.open();
    await working;
    await settles(id, { undo: 'done' });
    expect(await orderIds(dataSource)).toEqual([]);
  });

  it.each(['while', 'after'])(
    'is undone if a lost worker commits it %s the earlier step is undone',
    async (when) => {
      const dataSource = await appDataSource(database);
      const [recorded, commit, releasing, release] = [latch(), latch(), latch(), latch()];
      const undo = () => (releasing.open(), release.opened);
      const flow = async (context) => {
        await context.step('reserve', () => 1, { undo });
        await dataSource.transaction(async (manager) => {
          await book(context, dataSource, manager);
          recorded.open();
          await commit.opened;
        });
      };
      const options = { config: { maxAttempts: 1 } };
      const [lost, other] = [
        await bootFlow(database, flow, options),
        await bootFlow(database, flow, options),
      ];
      const id = await other.queuety.dispatch('flow');
      const flushes = [lost.queuety.flush()];
      await recorded.opened;
      other.advance(601);
      await recoverNow(other);
      flushes.push(other.queuety.flush());
      await releasing.opened;

      if (when === 'after') {
        release.open();
        await eventually(async () => expect(await other.queuety.find(id)).toMatchObject({ undo: 'done' }));
      }
      commit.open();
      if (when === 'while') await eventually(async () => expect(await orderIds(dataSource)).toEqual([1]));
      release.open();
      await Promise.all(flushes);

      await other.settles(id, { status: 'buried', undo: 'done' });
      expect(await orderIds(dataSource)).toEqual([]);
    },
  );

  it("does not make the undo's replay run a later step's finally once it has committed", async () => {
    const dataSource = await appDataSource(database);
    const body = async (context, note) => {
      await dataSource.transaction((manager) => book(context, dataSource, manager));
      try {
        await context.step('charge', () => 1, { undo: () => note('refund') });
        await context.waitFor('go');
      } finally {
        note('finally');
      }
    };
    const { queuety, log, settles } = await bootFlow(database, body);
    const id = await queuety.dispatch('flow');
    await queuety.flush();
    await queuety.cancel(id);
    await settles(id, { undo: 'done' });
    expect(log).toEqual(['refund']);
  });

  it('cannot be followed by an outside step whose undo a rollback would make unreachable', async () => {
    const dataSource = await appDataSource(database);
    const { queuety, log, settles } = await bootFlow(database, (context, note) =>
      dataSource.transaction(async (manager) => {
        await book(context, dataSource, manager);
        await context.step('charge', () => note('charge'), { undo: () => note('refund') });
      }),
    );
    await settles(await queuety.dispatch('flow'), buriedWith('a step whose transaction has not committed'));
    expect([log, await orderIds(dataSource)]).toEqual([[], []]);
  });

  it('rolls back between attempts of its own', async () => {
    const dataSource = await appDataSource(database);
    let runs = 0;
    const work = () => (++runs < 3 ? fail() : undefined);
    const body = (context) =>
      dataSource.transaction((manager) =>
        book(context, dataSource, manager, work, { maxAttempts: 3, backoff: ['1m'] }),
      );
    const { queuety, settles, advance } = await bootFlow(database, body, { config: { maxAttempts: 1 } });
    const id = await queuety.dispatch('flow');
    for (const status of ['pending', 'pending', 'completed']) {
      await settles(id, { status, errors: [] });
      advance('1m');
    }
    expect([runs, await orderIds(dataSource)]).toEqual([3, [1]]);
  });

  it('keeps the transaction from committing half of its work if the handler swallows its error', async () => {
    const dataSource = await appDataSource(database);
    const { queuety, settles } = await bootFlow(database, (context) =>
      dataSource.transaction((manager) =>
        book(context, dataSource, manager, () => fail('Half done.')).catch(() => {}),
      ),
    );
    await settles(await queuety.dispatch('flow'), { status: 'buried', lastError: { message: 'Half done.' } });
    expect(await orderIds(dataSource)).toEqual([]);
  });
});
