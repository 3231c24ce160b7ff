import { WithoutOverlapping } from 'queuety';
import { expect, it } from 'vitest';
import { expectNoLimitRows } from '../limits/support.js';
import { bootFlow, buriedWith, fail, waitingFor } from '../steps/support.js';
import { handler } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';

const exclusive = (key: unknown = 'account') => ({
  middleware: () => [new WithoutOverlapping({ key } as any)],
});

async function chargeAndShip(context, note, payload) {
  await context.step('charge', () => note(`charge ${payload}`));
  await context.sleep('cool-off', '1h');
  await context.step('ship', () => note(`ship ${payload}`));
}

onEveryEngine('a debounced workflow', (database) => {
  it('finishes when a new dispatch comes while it sleeps, and the new job waits for it', async () => {
    const { queuety, settles, advance, log } = await bootFlow(database, chargeAndShip);
    const first = await queuety.dispatch('flow', 1).debounce('order', 1);
    advance(1);
    await settles(first, waitingFor('time'));

    const second = await queuety.dispatch('flow', 2).debounce('order', 1);
    advance(1);
    await settles(second, waitingFor('concurrency'));
    expect(await queuety.dispatch('flow', 3).debounce('order', 1)).toBe(second);

    advance('1h');
    await settles(first, { status: 'completed' });
    advance('1h');
    await settles(second, { status: 'completed' });
    expect(log).toEqual(['charge 1', 'ship 1', 'charge 3', 'ship 3']);
    await expectNoLimitRows(database);
  });

  it('gets its retry when a new dispatch comes after a step has failed', async () => {
    const { queuety, settles, advance, log } = await bootFlow(
      database,
      async (context, note, payload) => {
        await context.step('charge', () => note(`charge ${payload}`));
        await context.step('ship', () => (log.length === 1 ? fail(note('outage')) : note(`ship ${payload}`)));
      },
      { config: { backoff: ['1m'] } },
    );
    const first = await queuety.dispatch('flow', 1).debounce('order', 1);
    advance(1);
    await settles(first, { status: 'pending', attempts: 1 });
    const second = await queuety.dispatch('flow', 2).debounce('order', 1);
    advance(1);
    await settles(second, waitingFor('concurrency'));

    advance('1m');
    await settles(second, { status: 'completed' });
    expect(log).toEqual(['charge 1', 'outage', 'ship 1', 'charge 2', 'ship 2']);
  });
});

onEveryEngine('a workflow with WithoutOverlapping', (database) => {
  it('keeps its key while it sleeps, also through a recount of the limits', async () => {
    const { queuety, settles, advance, log } = await bootFlow(database, chargeAndShip, {
      extras: exclusive(),
    });
    const [first, second] = await queuety.batch([1, 2].map((payload) => ({ handler: 'flow', payload })));
    await settles(first, waitingFor('time'));
    await queuety.recover();
    await settles(second, waitingFor('concurrency'));

    advance('1h');
    await settles(first, { status: 'completed' });
    advance('1h');
    await settles(second, { status: 'completed' });
    expect(log).toEqual(['charge 1', 'ship 1', 'charge 2', 'ship 2']);
    await expectNoLimitRows(database);
  });

  it.for([
    ['is cancelled', ({ queuety }, id) => queuety.cancel(id)],
    ['is buried', ({ queuety }, id) => queuety.bury(id)],
    ['is deleted', ({ queuety }, id) => queuety.delete(id)],
    ['expires', ({ advance }) => advance('31m')],
    [
      'has its row deleted by hand',
      (_app, id) => database.query(`DELETE FROM queuety_jobs WHERE id = ${id}`),
    ],
  ])('frees its key when it %s during a wait', async ([, end]: any) => {
    const app = await bootFlow(database, chargeAndShip, { extras: exclusive() });
    const first = await app.queuety.dispatch('flow', 1).expiresIn('30m');
    const second = await app.queuety.dispatch('flow', 2);
    await app.settles(second, waitingFor('concurrency'));

    await end(app, first);
    await app.settles(second, waitingFor('time'));
    expect(app.log).toEqual(['charge 1', 'charge 2']);
    await app.queuety.cancel(second);
    await expectNoLimitRows(database);
  });

  it('gets the room of a rate that a job behind it had waited for', async () => {
    const { queuety, settles, advance, log } = await bootFlow(database, chargeAndShip, {
      extras: exclusive(),
      config: { rateLimit: { max: 1, window: '10m', key: () => 'all' } },
      providers: [handler('other', () => {}, { rateLimit: { max: 1, window: '10m', key: 'all' } })],
    });
    const first = await queuety.dispatch('flow', 1);
    await queuety.dispatch('flow', 2);
    for (let round = 0; round < 4; round++) {
      await queuety.flush();
      advance('20m');
    }
    await settles(first, { status: 'completed' });
    expect(log).toEqual(['charge 1', 'ship 1', 'charge 2']);
  });

  it('frees its concurrency group while it sleeps', async () => {
    const { queuety, log } = await bootFlow(database, chargeAndShip, {
      extras: exclusive((payload) => payload),
      config: { concurrencyGroup: 'one', concurrencyLimit: 1 },
    });
    await queuety.batch([1, 2].map((payload) => ({ handler: 'flow', payload })));
    await queuety.flush();
    expect(log).toEqual(['charge 1', 'charge 2']);
  });

  it('refuses a descendant that needs its key, and runs a child that has another', async () => {
    const { queuety, settles } = await bootFlow(
      database,
      async (context, _note, [, ...rest]) =>
        rest.length > 0 && context.child('next', { handler: 'flow', payload: rest }),
      { extras: exclusive(([key]) => key) },
    );
    await settles(await queuety.dispatch('flow', ['a', 'b', 'c']), { status: 'completed' });
    await settles(
      await queuety.dispatch('flow', ['a', 'b', 'a']),
      buriedWith('which an ancestor keeps until it ends'),
    );
    await expectNoLimitRows(database);
  });

  it('frees its key between attempts if it has made no durable call', async () => {
    const { queuety, settles } = await bootFlow(database, (_context, _note, fails) => fails && fail(), {
      extras: exclusive(),
      config: { backoff: ['1h'] },
    });
    await queuety.dispatch('flow', true);
    await settles(await queuety.dispatch('flow', false), { status: 'completed' });
  });
});

onEveryEngine("a schedule with overlap 'buffer'", (database) => {
  it('keeps one job waiting until the workflow before it has ended', async () => {
    const { queuety, advance, log } = await bootFlow(database, chargeAndShip);
    await queuety.schedule('sync', { handler: 'flow', every: '10m', overlap: 'buffer', payload: 'tick' });
    for (let tick = 0; tick < 4; tick++) {
      advance('10m');
      await queuety.flush();
    }
    expect(log).toEqual(['charge tick']);
    const { items } = await queuety.list();
    expect(items.map((job) => job.waitingFor)).toEqual(['concurrency', 'time']);

    advance('30m');
    await queuety.flush();
    expect(log).toEqual(['charge tick', 'ship tick', 'charge tick']);
  });
});
