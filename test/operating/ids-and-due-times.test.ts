import { expect, it } from 'vitest';
import { boot, range } from '../support/app.js';
import { onEveryEngine, onEveryServer, onSqlite } from '../support/engines.js';
import { allJobs, recorder, steps } from '../support/jobs.js';
import { rowMeter } from '../support/meter.js';

const idsOf = async (queuety, filter) => (await allJobs(queuety, filter)).map(({ id }) => id);

onEveryEngine('The filter ids', (database) => {
  it('chooses those jobs for every call, and an empty list chooses none', async () => {
    const { queuety } = await boot(database);
    const [a, b, c, d] = await queuety.batch(steps(1, 2, 3, 4));
    expect(await idsOf(queuety, { ids: [c, a, a, d + 1000] })).toEqual([a, c]);
    expect(await queuety.count({ ids: [] })).toBe(0);
    expect(await queuety.cancelAll({ ids: [] })).toBe(0);
    expect(await queuety.purge({ ids: [], status: 'pending' })).toBe(0);
    expect(await queuety.cancelAll({ ids: [a, b] })).toBe(2);
    expect(await queuety.count({ ids: [a, c], status: 'cancelled' })).toBe(1);
    expect(await queuety.purge({ ids: [a, c], olderThan: 0 })).toBe(1);
    for (const id of [c, d]) await queuety.bury(id);
    expect(await queuety.retryBuried({ ids: [] })).toBe(0);
    expect(await queuety.retryBuried({ ids: [b, d] })).toBe(1);
    expect(await idsOf(queuety, { status: 'buried' })).toEqual([c]);
  });

  it('takes 1,000 ids, in pages', async () => {
    const { queuety } = await boot(database);
    const ids = (await queuety.batch(steps(...range(1001)))).slice(1);
    const first = await queuety.list({ ids, limit: 600, order: 'oldest' });
    const second = await queuety.list({ ids, limit: 600, order: 'oldest', cursor: first.nextCursor });
    expect([...first.items, ...second.items].map(({ id }) => id)).toEqual(ids);
    expect(second.nextCursor).toBeNull();
  });
});

onEveryEngine('The filter isDue', (database) => {
  it('divides the pending jobs by their time, whether or not a worker has seen them', async () => {
    const { queuety, advance } = await boot(database, { providers: [recorder().Step] });
    await queuety.cancel(await queuety.dispatch('step').delay('1h'));
    const due = await queuety.batch([
      { handler: 'step' },
      { handler: 'unknown' },
      { handler: 'step', fairBy: 1 },
    ]);
    const soon = await queuety.batch(['step', 'unknown'].map((handler) => ({ handler, delay: '1h' })));
    const late = await queuety.dispatch('step').delay('3h').onQueue('other');
    const expectSplit = async (dueIds, otherIds) => {
      for (const [isDue, ids] of [
        [true, dueIds],
        [false, otherIds],
      ]) {
        expect(await idsOf(queuety, { isDue })).toEqual(ids);
        expect(await queuety.count({ isDue })).toBe(ids.length);
        expect(await queuety.count({ isDue, since: '1d', status: 'pending' })).toBe(ids.length);
        expect(await queuety.count({ isDue, status: 'cancelled' })).toBe(0);
      }
    };
    await expectSplit(due, [...soon, late]);
    expect(await queuety.count({ isDue: false, queue: 'other' })).toBe(1);
    advance('2h');
    await expectSplit([...due, ...soon], [late]);
    expect(await queuety.purge({ isDue: true, status: 'pending' })).toBe(5);
    await queuety.dispatch('step');
    expect(await queuety.cancelAll({ isDue: false })).toBe(1);
    expect(await queuety.count({ status: 'pending' })).toBe(1);
  });
});

onEveryServer('The filter isDue', (database) => {
  it('counts and lists the delayed jobs without reading the ready ones', async () => {
    const rowsRead = rowMeter(database);
    const { queuety } = await boot(database, { providers: [recorder().Step] });
    await queuety.batch(range(3).map(() => ({ handler: 'step', delay: '1h' })));
    await queuety.batch(steps(...range(10_000)));
    const filter = { queue: 'default', isDue: false };
    const rows = await rowsRead(async () => {
      expect(await queuety.count(filter)).toBe(3);
      expect(await idsOf(queuety, filter)).toHaveLength(3);
    });
    expect(rows).toBeLessThan(500);
  });
});

onEveryEngine('purge with keep', (database) => {
  it('leaves the newest matches, and the jobs that do not match', async () => {
    const { queuety } = await boot(database, { providers: [recorder().Step] });
    const ids = await queuety.batch(range(10).map((at) => ({ handler: 'step', queue: at % 2 ? 'a' : 'b' })));
    await queuety.flush();
    const pending = await queuety.dispatch('step').onQueue('a');
    expect(await queuety.purge({ queue: 'a', keep: 6 })).toBe(0);
    expect(await queuety.purge({ queue: 'a', keep: 5 })).toBe(0);
    expect(await queuety.purge({ queue: 'a', keep: 2 })).toBe(3);
    expect(await idsOf(queuety, { queue: 'a' })).toEqual([ids[7], ids[9], pending]);
    expect(await queuety.purge({ queue: 'b', status: 'completed', keep: 0 })).toBe(5);
    expect(await queuety.purge({ keep: 0 })).toBe(2);
    expect(await idsOf(queuety, {})).toEqual([pending]);
  });

  it('leaves the newest whatever their age, and takes of the others only those that are old enough', async () => {
    const { queuety, advance } = await boot(database);
    const add = () => queuety.batch(range(3).map(() => ({ handler: 'step', tags: ['t'] })));
    await add();
    advance('2h');
    const young = await add();
    const filter = { status: 'pending', tag: 't', olderThan: '1h' } as const;
    expect(await queuety.purge({ ...filter, keep: 4 })).toBe(2);
    expect(await queuety.purge({ ...filter, keep: 1 })).toBe(1);
    expect(await idsOf(queuety, {})).toEqual(young);
  });
});

onSqlite('ids, isDue and keep', (database) => {
  it.each([
    [{ ids: 7 }, 'purge.ids must be a list'],
    [{ ids: [0] }, 'purge.ids[0] must be a whole number'],
    [{ ids: range(1001, 1) }, 'at most 1000 ids'],
    [{ isDue: 'no' }, 'purge.isDue must be true or false'],
    [{ keep: -1 }, 'purge.keep must be a whole number from 0'],
    [{ keep: 1.5 }, 'purge.keep must be a whole number from 0'],
    [{ keep: undefined }, 'purge.keep is undefined'],
  ])('refuse a bad value (%#)', async (filter: any, message) => {
    const { queuety } = await boot(database);
    await queuety.dispatch('step');
    await expect(queuety.purge({ status: 'pending', ...filter })).rejects.toThrow(message);
    expect(await queuety.count()).toBe(1);
  });
});
