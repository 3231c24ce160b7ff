import { expect, it } from 'vitest';
import { boot, handler, range } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';
import { statusesOf } from '../support/jobs.js';
import { bootDashboard } from './support.js';

onEveryEngine("The dashboard's list of jobs", (database) => {
  it('filters by tag, by schedule and by key, and acts only on the jobs that it shows', async () => {
    const { queuety, view, act } = await bootDashboard(database, {
      providers: [handler('remind'), handler('bill')],
    });
    const idsOf = async (params) => (await view('jobs', params)).jobs.map(({ id }) => id);
    for (const name of ['eu', 'us']) await queuety.schedule(name, { handler: 'bill', every: '1d' });
    const ids = [
      await queuety.dispatch('remind').unique('user:42').withTags('tenant:7'),
      await queuety.dispatch('remind').unique('user:420').withTags('tenant:70'),
      await queuety.dispatch('bill').debounce('user:42', '1m'),
      await queuety.runSchedule('eu'),
      await queuety.runSchedule('us'),
    ];

    expect(await idsOf({ tag: 'tenant:7' })).toEqual([ids[0]]);
    expect(await idsOf({ schedule: 'eu' })).toEqual([ids[3]]);
    expect(await idsOf({ jobKey: 'user:42' })).toEqual([ids[2], ids[0]]);
    expect(await idsOf({ jobKey: 'user:42', handler: 'remind' })).toEqual([ids[0]]);
    expect(await idsOf({ jobKey: 'user:4' })).toEqual([]);
    expect(await view('job', { id: ids[0] })).toMatchObject({ tags: ['tenant:7'] });

    for (const jobKey of ['user:4', 'user:42']) {
      const { cursor, asOf } = await view('count', { jobKey });
      await act('cancel-all', { jobKey, cursor, asOf });
    }
    expect(await statusesOf(queuety, ids)).toEqual([
      'cancelled',
      'pending',
      'cancelled',
      'pending',
      'pending',
    ]);
  });

  it.each(['count', 'cancel-all', 'delete-all'])(
    'waits in %s for the tags that a worker has yet to give a job',
    async (route) => {
      const worker = await boot(database, {
        providers: [handler('digest', undefined, { tags: (user) => [`user:${user}`] })],
      });
      worker.queuety.work();
      await worker.queuety.dispatch('digest', 0).result();
      const { queuety, view, act } = await bootDashboard(database);
      for (const user of range(5, 1)) {
        const id = await queuety.dispatch('digest', user).delay('1d');
        const tag = `user:${user}`;
        if (route === 'count') expect(await view(route, { tag })).toMatchObject({ pending: 1 });
        else expect((await act(route, { tag, cursor: id + 1 })).data).toEqual({ count: 1, isDone: true });
      }
    },
  );
});
