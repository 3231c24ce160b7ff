import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { boot, eventually } from '../support/app.js';
import { onEveryServer } from '../support/engines.js';
import { appDataSource, openTransaction, range, recorder } from '../support/jobs.js';

onEveryServer('a job that an open transaction has debounced', (database) => {
  async function setUp() {
    const { ran, Step } = recorder();
    const app = await boot(database, { providers: [Step] });
    const { manager, commit } = await openTransaction(await appDataSource(database));
    const limited = (payload) => app.queuety.dispatch('step', payload).concurrencyGroup('group', 1);
    const edit = () => limited('edited').debounce('key', 60).expiresIn(120);
    const id = await edit();
    await edit().inTransaction(manager);
    return { ...app, ran, commit, limited, id };
  }

  it.each([
    ['cancel', (queuety, id) => queuety.cancel(id), { status: 'cancelled' }],
    ['bury', (queuety, id) => queuety.bury(id), { status: 'buried' }],
    ['delete', (queuety, id) => queuety.delete(id), null],
    ['reschedule', (queuety, id) => queuety.reschedule(id, { queue: 'other' }), { queue: 'other' }],
    ['cancelAll', (queuety) => queuety.cancelAll({ search: 'edited' }), { status: 'cancelled' }],
    ['purge', (queuety) => queuety.purge({ status: 'pending', search: 'edited', olderThan: 0 }), null],
  ])('holds up a call of %s, and no job under the same limit', async (_call, change, after) => {
    const { queuety, ran, commit, limited, id } = await setUp();
    let isAnswered = false;
    // More calls than the pool has connections.
    const calls = Promise.allSettled(
      range(12).map(() => change(queuety, id).finally(() => (isAnswered = true))),
    );
    await sleep(50);
    await Promise.all(range(3).map(limited));
    await queuety.flush();
    expect([ran, isAnswered]).toEqual([range(3), false]);

    await commit();
    expect(await calls).toContainEqual(expect.objectContaining({ status: 'fulfilled' }));
    expect(await queuety.find(id)).toEqual(after && expect.objectContaining(after));
  });

  it('does not keep a bulk call from the other jobs, which it counts together', async () => {
    const { queuety, commit, limited } = await setUp();
    const other = await limited('other');
    const cancelling = queuety.cancelAll({ handler: 'step' });
    await eventually(
      async () => expect(await queuety.find(other)).toMatchObject({ status: 'cancelled' }),
      5000,
    );
    await commit();
    expect(await cancelling).toBe(2);
  });

  it('holds up neither a dispatch that waits for it, nor the cancel of a batch, nor an expiry', async () => {
    const { queuety, ran, commit, limited, advance, id } = await setUp();
    await queuety.dispatch('step', 'dependent').after(id);
    const expiring = await limited('late').expiresIn(1);
    const batch = await queuety.createBatch([{ handler: 'step', payload: 'member' }]).dispatch();
    await queuety.cancelBatch(batch.id ?? batch);
    advance(60);
    await limited('other');
    await queuety.flush();
    expect(await queuety.find(expiring)).toMatchObject({ status: 'cancelled' });

    await commit();
    await queuety.flush();
    expect(ran).toEqual(['other', 'edited', 'dependent']);
  });
});
