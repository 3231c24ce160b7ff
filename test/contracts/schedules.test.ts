import { QueuetySchedule } from 'queuety';
import { expect, test } from 'vitest';
import { boot, handler } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';
import { allJobs } from '../support/jobs.js';

onEveryEngine("a schedule's job", (database) => {
  test("has the schedule's name and tags, from a decorator, a tick or runSchedule", async () => {
    class Reports {
      @QueuetySchedule({ every: '2h', tags: ['reports'] }) send() {}
    }
    const providers = [Reports, handler('sync', undefined, { tags: ['own'] })];
    const { queuety, advance } = await boot(database, { providers });
    await queuety.schedule('sync-7', { handler: 'sync', every: '1h', tags: ['tenant:7'], overlap: 'buffer' });
    await queuety.flush();
    advance('2h');
    await queuety.flush();
    await queuety.runSchedule('sync-7');
    await queuety.dispatch('sync');

    expect((await allJobs(queuety)).map(({ schedule, tags }) => [schedule, tags.toSorted()])).toEqual([
      ['sync-7', ['own', 'tenant:7']],
      ['Reports.send', ['reports']],
      ['sync-7', ['own', 'tenant:7']],
      [null, ['own']],
    ]);
  });

  test('loses the tags when the schedule is saved without them, and bad tags are refused', async () => {
    const { queuety } = await boot(database);
    const options = { handler: 'sync', every: '1h' };
    await queuety.schedule('sync', { ...options, tags: ['a'] });
    await queuety.schedule('sync', options);
    expect((await queuety.find(await queuety.runSchedule('sync')))!.tags).toEqual([]);
    await expect(queuety.schedule('sync', { ...options, tags: 'a' })).rejects.toThrow(
      'schedule("sync").tags',
    );
  });
});
