import { expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { holder, jobsOf, waitsFor, WORKER } from './support.js';

onSqlite('a concurrencyLimit without a group', (database) => {
  it.for([
    ["the handler's config", { concurrencyLimit: 1 }, {}],
    ['the items of a list', {}, { concurrencyLimit: 1 }],
  ])('in %s limits that handler alone', async ([, config, item]: any) => {
    const [slow, other] = [holder('slow', config), holder('other', config)];
    const { queuety, logs } = await boot(database, {
      providers: [slow.provider, other.provider],
      worker: WORKER,
    });
    const ids = await queuety.batch([...jobsOf('slow', [1, 2, 3], item), ...jobsOf('other', [4], item)]);
    await other.hasStarted(4);
    await waitsFor(queuety, ids[1], 'concurrency');
    expect(slow.started).toEqual([1]);

    slow.end(1);
    await slow.hasStarted(1, 2);
    await queuety.setLimit({ group: 'handler:slow' }, 2);
    await slow.hasStarted(1, 2, 3);
    expect(logs.filter((line) => line.startsWith('warn'))).toEqual([]);
  });
});
