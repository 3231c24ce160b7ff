import { expect, it } from 'vitest';
import { boot, eventually } from '../support/app.js';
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
});
