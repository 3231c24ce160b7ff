import { expect, it } from 'vitest';
import { handler } from '../support/app.js';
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
});
