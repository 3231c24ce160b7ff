import { expect, it } from 'vitest';
import { boot, handler } from '../support/app.js';
import { onSqlite } from '../support/engines.js';

onSqlite('a job that was buried while a worker had leased it', (database) => {
  it('runs at once when it is retried', async () => {
    const { queuety } = await boot(database, { providers: [handler('mail')] });
    const id = await queuety.dispatch('mail');
    await database.query(`UPDATE queuety_jobs SET worker_id = 1, leased_until = ${Date.now() + 9500}`);
    await queuety.bury(id);
    await queuety.retry(id);

    expect(await queuety.flush()).toBe(1);
  });
});
