import { expect, it } from 'vitest';
import { jobsOf, range, waitsFor } from '../limits/support.js';
import { boot, eventually, handler } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';

/** Handlers that note their payloads. The first run of the payload `'429'` throttles for an hour. */
function callers(configs: Record<string, object>) {
  const ran = [];
  const call = (payload, context) => {
    if (payload === '429' && !ran.includes(payload)) context.throttle('1h');
    ran.push(payload);
  };
  return { ran, providers: Object.entries(configs).map(([name, config]) => handler(name, call, config)) };
}

onEveryEngine('a throttle', (database) => {
  it('holds the jobs that share a rate, for longer than its window, and uses no attempt', async () => {
    const rateLimit = { max: 100, window: 1, key: 'crm' };
    const { ran, providers } = callers({
      push: { rateLimit },
      pull: { rateLimit },
      mail: { rateLimit: [100, 1] },
    });
    const { queuety, advance } = await boot(database, { providers });
    const id = await queuety.dispatch('push', '429');
    await queuety.flush();
    const other = await boot(database, { providers });
    const [held] = await queuety.batch(['pull', 'mail'].map((name) => ({ handler: name, payload: name })));
    other.advance('59m');
    await other.queuety.flush();

    expect(ran).toEqual(['429', 'mail']);
    await waitsFor(queuety, held, 'rate-limit');
    expect(await queuety.rateLimiter().timeUntilAvailable('pull')).toBeGreaterThan(3500);
    advance('61m');
    expect(await queuety.flush()).toBe(2);
    expect(await queuety.find(id)).toMatchObject({ status: 'completed', attempts: 1 });
  });

  it("holds only its own key's window", async () => {
    const key = (payload) => (payload === 'other' ? 'other' : 'own');
    const { ran, providers } = callers({ push: { rateLimit: { max: 100, window: 1, key } } });
    const { queuety } = await boot(database, { providers });
    await queuety.batch(jobsOf('push', ['429', 'same', 'other']));
    await queuety.flush({ concurrency: 1 });

    expect(ran).toEqual(['429', 'other']);
  });

  it.for([
    ['no rate', {}],
    ['a rate', { rateLimit: [100_000, 1] }],
  ] as const)('stops the jobs that were claimed ahead, of a handler with %s', async ([, config]) => {
    const { ran, providers } = callers({ push: config, mail: {} });
    const { queuety, advance } = await boot(database, { providers, worker: { concurrency: 1 } });
    await queuety.batch([
      ...jobsOf('push', [...range(500), '429', ...range(500)]),
      { handler: 'mail', payload: 'mail' },
    ]);
    await eventually(() => expect(ran).toContain('mail'));
    expect(ran.slice(500)).toEqual(['429', 'mail']);
    // The mail may start before the throttle is stored, and the throttle's hour counts from then.
    await eventually(async () =>
      expect(await queuety.stats()).toMatchObject({ completed: 501, processing: 0 }),
    );

    advance('61m');
    await eventually(async () => expect(await queuety.stats()).toMatchObject({ completed: 1002 }));
  });
});
