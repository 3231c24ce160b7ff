import { expect, it } from 'vitest';
import { boot, eventually, handler } from '../support/app.js';
import { onEveryServer } from '../support/engines.js';
import { appDataSource, heldHandler, openTransaction } from '../support/jobs.js';

onEveryServer('a debounce in an open transaction', (database) => {
  it('lets the running job with that key complete', async () => {
    const { Held, started, finish } = heldHandler();
    const { queuety, advance } = await boot(database, { providers: [Held], worker: true });
    const id = await queuety.dispatch('held').debounce('key', 1);
    advance(1);
    await started;

    const { manager, rollback } = await openTransaction(await appDataSource(database));
    try {
      await queuety.dispatch('held').debounce('key', 1).inTransaction(manager);
      finish();
      await eventually(async () => expect((await queuety.find(id))?.status).toBe('completed'), 8000);
    } finally {
      await rollback();
    }
  });

  it('does not hold up the worker that has leased the job with that key', async () => {
    const providers = [handler('rated', () => {}, { rateLimit: [100, '1h'] }), handler('other')];
    const { queuety, advance } = await boot(database, { providers, worker: true });
    await queuety.result(await queuety.dispatch('rated'));
    const dataSource = await appDataSource(database);

    // The lock on the rate's row keeps the worker between its lease and its claim.
    const blocker = await openTransaction(dataSource);
    await blocker.manager.query('SELECT digest FROM queuety_limits FOR UPDATE');
    const id = await queuety.dispatch('rated', 'old').debounce('key', 1);
    advance(1);
    await eventually(async () =>
      expect(await database.query('SELECT id FROM queuety_jobs WHERE leased_until > 0')).toEqual([{ id }]),
    );

    const { manager, rollback } = await openTransaction(dataSource);
    try {
      expect(await queuety.dispatch('rated', 'new').debounce('key', 1).inTransaction(manager)).toBe(id);
      await blocker.rollback();
      const other = await queuety.dispatch('other');
      await eventually(async () => expect((await queuety.find(other))?.status).toBe('completed'), 8000);
    } finally {
      await rollback();
    }
    await eventually(async () =>
      expect(await queuety.find(id)).toMatchObject({ status: 'completed', payload: 'old' }),
    );
  });
});
