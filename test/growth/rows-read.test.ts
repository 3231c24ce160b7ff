import { expect, it } from 'vitest';
import { boot, eventually, handler, range } from '../support/app.js';
import { onEveryServer } from '../support/engines.js';
import { rowMeter } from '../support/meter.js';

/** The number of other jobs is also the limit on rows read, so a single pass over those jobs fails a test. */
const MANY = 600;
const FEW = 5;
const POOLED = 'rows cannot be counted behind a pooler';

const jobsFor = (name: string, count: number, options = {}) =>
  range(count).map((n) => ({ handler: name, payload: n, ...options }));

onEveryServer('running a few jobs', (database) => {
  it.for([
    ['have completed', {}],
    ['are delayed', { options: { delay: '1d' } }],
    ['sleep in a workflow', { handle: (_n, context) => context.sleep('nap', '1d') }],
    ['wait for a rate limit', { config: { rateLimit: [1, '1d'] } }],
  ] as [string, any][])(
    'does not read the many other jobs that %s',
    async ([, { handle, config, options }], { skip }) => {
      skip(Boolean(database.isPooled), POOLED);
      const rowsReadBy = rowMeter(database);
      const { queuety } = await boot(database, {
        providers: [handler('mail'), handler('other', handle, config)],
      });
      await queuety.batch(jobsFor('other', MANY, options));
      await queuety.flush({ concurrency: 100 });

      await queuety.batch(jobsFor('mail', FEW));
      const rowsRead = await rowsReadBy(async () => expect(await queuety.flush()).toBe(FEW));
      expect(rowsRead).toBeGreaterThan(0);
      expect(rowsRead).toBeLessThan(MANY);
    },
  );

  it('does not read, for each limited job, the tenants that wait on a paused queue', async ({ skip }) => {
    skip(Boolean(database.isPooled), POOLED);
    const rowsReadBy = rowMeter(database);
    const tenants = 200;
    const { queuety, advance } = await boot(database, {
      providers: [
        handler('mail', undefined, { concurrencyGroup: 'mail', concurrencyLimit: 1 }),
        handler('other', undefined, { rateLimit: { max: 1, window: '1h', key: (n) => n % tenants } }),
      ],
    });
    await queuety.batch(jobsFor('other', 2 * tenants, { queue: 'paused' }));
    expect(await queuety.flush({ concurrency: 100 })).toBe(tenants);
    await queuety.pause('paused');
    advance('2h');
    await queuety.flush();

    // What a flush reads as it starts is measured apart and taken off.
    const rowsToStart = await rowsReadBy(() => queuety.flush());
    await queuety.batch(jobsFor('mail', 10));
    const rowsRead = await rowsReadBy(async () => expect(await queuety.flush()).toBe(10));
    expect((rowsRead - rowsToStart) / 10).toBeLessThan(tenants);
  });

  it.for([
    ['no limit', {}],
    ['a concurrency group', { concurrencyGroup: (n) => `tenant-${n % 50}`, concurrencyLimit: 2 }],
  ] as const)('does not read the backlog behind them, with %s', async ([, config], { skip }) => {
    skip(Boolean(database.isPooled), POOLED);
    const rowsReadBy = rowMeter(database);
    const providers = [handler('mail', undefined, config)];
    const { queuety } = await boot(database, { providers });
    await queuety.batch(jobsFor('mail', 2 * MANY));

    const rowsRead = await rowsReadBy(async () => {
      const { logs } = await boot(database, { providers, worker: { maxJobs: FEW } });
      await eventually(() => expect(logs.join()).toContain('reached maxJobs'));
    });
    expect(rowsRead).toBeGreaterThan(0);
    expect(rowsRead).toBeLessThan(2 * MANY);
  });
});
