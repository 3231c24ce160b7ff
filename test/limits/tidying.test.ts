import { expect, test } from 'vitest';
import { boot, eventually } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';
import { expectNoLimitRows, jobsOf, range, recorder } from './support.js';

onEveryEngine('a worker that claims once', (database) => {
  test('removes old jobs and the rows of idle keys before it stops', async () => {
    const { provider } = recorder('call', { rateLimit: { max: 1, window: '1h', key: (key) => key } });
    const { queuety } = await boot(database, { providers: [provider] });
    const [, , recent] = await queuety.batch(jobsOf('call', range(3)));
    expect(await queuety.flush()).toBe(3);
    await database.query(`UPDATE queuety_jobs SET created_at = 1, finished_at = 1 WHERE id < ${recent}`);
    await database.query('UPDATE queuety_limits SET idle_at = 1');

    await boot(database, { providers: [provider], worker: { once: true } });
    await eventually(async () => expect((await queuety.list()).items).toMatchObject([{ id: recent }]));
    await expectNoLimitRows(database);
  });
});
