import { TimeoutException } from 'queuety';
import { expect, test } from 'vitest';
import { boot, eventually, handler } from '../support/app.js';
import { onEveryEngine, onSqlite } from '../support/engines.js';
import { allJobs } from '../support/jobs.js';

onSqlite('the options of a dispatch', (database) => {
  test("backoff beats the handler's, also in a list and from an app that lacks the handler", async () => {
    const failing = handler('fail', () => Promise.reject(new Error('No.')), { backoff: ['1d'] });
    const api = await boot(database);
    await api.queuety.dispatch('fail').backoff(['10m']);
    await api.queuety.batch([{ handler: 'fail', backoff: { first: '20m', jitter: 0 } }, { handler: 'fail' }]);
    const { queuety, advance } = await boot(database, { providers: [failing] });
    const attemptsAfter = async (wait: string) => {
      advance(wait);
      await queuety.flush();
      return (await allJobs(queuety)).map(({ attempts }) => attempts);
    };
    expect(await attemptsAfter('1s')).toEqual([1, 1, 1]);
    expect(await attemptsAfter('11m')).toEqual([2, 1, 1]);
    expect(await attemptsAfter('570s')).toEqual([2, 2, 1]);
  });

  test("timeout beats the handler's, also in a list", async () => {
    const untilAborted = (_payload, { signal }) =>
      new Promise((end) => signal.addEventListener('abort', end));
    const providers = [handler('hang', untilAborted, { timeout: '1h', maxAttempts: 1 })];
    const { queuety } = await boot(database, { providers });
    await queuety.dispatch('hang').timeout('20ms');
    await queuety.batch([{ handler: 'hang', timeout: '20ms' }]);
    await queuety.flush();
    const timedOut = { status: 'buried', lastError: { name: TimeoutException.name } };
    expect(await allJobs(queuety)).toMatchObject([timedOut, timedOut]);
  });

  test('a bad backoff or timeout is refused', async () => {
    const { queuety } = await boot(database);
    expect(() => queuety.dispatch('job').backoff('often')).toThrow('backoff must be one of');
    expect(() => queuety.dispatch('job').timeout(0)).toThrow('timeout must be');
    await expect(queuety.batch([{ handler: 'job', timeout: 'soon' }])).rejects.toThrow('batch[0].timeout');
    expect(await queuety.count()).toBe(0);
  });
});

onEveryEngine("a handler's retention", (database) => {
  const providers = () => [
    handler('brief', undefined, { retention: '1h' }),
    handler('usual'),
    handler('long', undefined, { retention: '30d' }),
  ];
  const handlersLeft = async (queuety) => (await allJobs(queuety)).map((job) => job.handler);

  test("beats the module's in both directions, whichever app purges", async () => {
    const worker = await boot(database, { providers: providers() });
    await worker.queuety.batch(['brief', 'usual', 'long'].map((name) => ({ handler: name })));
    await worker.queuety.flush();
    const { queuety, advance } = await boot(database);
    const leftAfter = async (wait: string) => {
      advance(wait);
      await queuety.purge();
      return handlersLeft(queuety);
    };
    expect(await leftAfter('59m')).toEqual(['brief', 'usual', 'long']);
    expect(await leftAfter('2m')).toEqual(['usual', 'long']);
    expect(await leftAfter('8d')).toEqual(['long']);
    expect(await leftAfter('23d')).toEqual([]);
  });
});

onSqlite("a handler's short retention", (database) => {
  test('is applied by a running worker, and not to the jobs of unknown handlers', async () => {
    const providers = [handler('brief', undefined, { retention: '1m' })];
    const { queuety, advance } = await boot(database, { providers, worker: true, staleTimeout: '1d' });
    await queuety.cancel(await queuety.dispatch('unknown'));
    await queuety.dispatch('brief').result();
    advance('2m');
    await eventually(async () => expect(await allJobs(queuety)).toMatchObject([{ handler: 'unknown' }]));
  });
});
