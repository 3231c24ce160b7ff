import { expect, it } from 'vitest';
import { State } from '../../libs/queuety/src/store/schema/job-state.js';
import { fillJobs } from '../retention/support.js';
import { boot } from '../support/app.js';
import { onEveryServer, onSqlite } from '../support/engines.js';
import { rowMeter } from '../support/meter.js';

/** A list looks at the newest 5,000 jobs first, whatever their number. */
const MOST_ROWS = 7000;
const STRETCH = 10_000;

onEveryServer('a call about pending or buried jobs', (database) => {
  it('reads none of the history between them', async ({ skip }) => {
    skip(Boolean(database.isPooled), 'rows cannot be counted behind a pooler');
    const rowsReadBy = rowMeter(database);
    const { queuety } = await boot(database);
    const [pending, buried]: number[][] = [[], []];
    for (const payload of ['older', 'newer']) {
      pending.unshift(await queuety.dispatch('report', payload));
      buried.unshift(await queuety.dispatch('report', payload));
      await queuety.bury(buried[0]);
      await fillJobs(database, STRETCH, { state: State.Completed });
    }
    const listed = async (filter) => (await queuety.list(filter)).items.map(({ id }) => id);

    for (const [call, expected] of [
      [() => listed({ status: 'pending' }), pending],
      [() => listed({ status: 'buried', handler: 'report' }), buried],
      [() => listed({ status: 'processing' }), []],
      [() => listed({ status: 'pending', search: 'older' }), [pending[1]]],
      [() => queuety.count({ status: 'pending' }), 2],
      [() => queuety.count({ status: 'buried', search: 'newer' }), 1],
      [() => queuety.cancelAll({ handler: 'mail' }), 0],
      [() => queuety.retryBuried({ queue: 'other' }), 0],
      [() => queuety.purge({ status: 'buried', search: 'older' }), 1],
      [() => queuety.retryBuried(), 1],
      [() => queuety.purge({ status: 'pending', search: 'older' }), 1],
      [() => queuety.cancelAll({ status: 'pending' }), 2],
    ] as [() => Promise<unknown>, unknown][]) {
      const rowsRead = await rowsReadBy(async () => expect(await call(), String(call)).toEqual(expected));
      expect(rowsRead, String(call)).toBeLessThan(MOST_ROWS);
    }
  });
});

onSqlite('more pending jobs than one statement lists', (database) => {
  it('are each looked at once', async () => {
    const { queuety } = await boot(database);
    const nearEdgeOfPage = 'n IN (1, 2, 3, 99999, 100000, 100001, 100002)';
    await fillJobs(database, 100_002, {
      state: State.Ready,
      payload: `CASE WHEN ${nearEdgeOfPage} THEN '"wanted"' ELSE 'null' END`,
    });

    expect(await queuety.count({ status: 'pending', search: 'wanted' })).toBe(7);
    expect(await queuety.cancelAll({ search: 'wanted' })).toBe(7);
  });
});
