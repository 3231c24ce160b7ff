// The handlers that the app gained with 0.2.0. Each topic has its own queue, so that a test can run one at a time.
import { z } from 'zod';

/** `onRun` is called with the name of each piece of work, as `{ payload }`, and its answer is that work's result. */
export function addedProviders({ QueuetyHandler, WithoutOverlapping }, onRun) {
  function handler(name, config, handle = (payload) => onRun({ payload }), extras = {}) {
    class AddedHandler {
      handle(payload, context) {
        const step = (stepName) =>
          context.step(stepName, () => onRun({ payload: `${stepName}: ${payload.label ?? payload}` }));
        return handle(payload, context, step);
      }
    }
    Object.assign(AddedHandler.prototype, extras);
    QueuetyHandler(name, { backoff: ['1h'], ...config })(AddedHandler);
    return AddedHandler;
  }
  const workflows = { queue: 'workflows' };
  const keys = { queue: 'keys' };
  const oneAtATime = (key) => ({ middleware: () => [new WithoutOverlapping({ key })] });
  const tenantOf = (payload) => payload.split(' ')[0];

  async function chargeAndShip(_payload, context, step) {
    const charged = await step('charge');
    await context.sleep('pack', '2h');
    return [charged, await step('ship')];
  }

  return [
    handler('sleeper', workflows, chargeAndShip),
    handler('approval', workflows, async (_payload, context) => {
      const events = [];
      for (const name of ['first', 'second', 'third']) events.push((await context.waitFor(name)).data);
      return events;
    }),
    handler('impatient', workflows, async (_payload, context, step) => [
      await context.waitFor('answer', { timeout: '2h' }),
      await step('remind'),
    ]),
    handler('child', workflows),
    handler('parent', workflows, async (_payload, context) => [
      await context.children('taken', [
        { handler: 'child', payload: 'child 1' },
        { handler: 'child', payload: 'child 2' },
      ]),
      await context.children('awaited', [
        { handler: 'child', payload: 'child 3' },
        { handler: 'child', payload: 'child 4', delay: '2h' },
      ]),
    ]),
    handler('three steps', workflows, async (payload, _context, step) => [
      await step('charge'),
      await step(payload),
      await step('ship'),
    ]),
    handler('refunder', workflows, async (_payload, context, step) => {
      try {
        return await step('fails');
      } catch ({ message, code }) {
        const refunded = await step('refund');
        await context.sleep('cool off', '2h');
        return { message, code, refunded };
      }
    }),
    handler('logger', workflows, async (_payload, context) => {
      context.log('Began.');
      await context.progress({ done: 1 });
      await context.sleep('pause', '2h');
      context.log('Woke.');
    }),
    handler(
      'validated',
      { ...workflows, schema: z.object({ label: z.string(), locale: z.string().default('en') }) },
      async (payload, ...rest) => [payload.locale, ...(await chargeAndShip(payload, ...rest))],
    ),

    handler('exclusive', keys, chargeAndShip, oneAtATime('stock')),
    handler('debounced', keys, chargeAndShip),
    handler('exclusive child', keys, undefined, oneAtATime('family')),
    handler(
      'exclusive parent',
      keys,
      (_payload, context) =>
        Promise.all(
          ['1h', '4h'].map((delay) =>
            context.child(delay, { handler: 'exclusive child', payload: `child after ${delay}`, delay }),
          ),
        ),
      oneAtATime('family'),
    ),

    // It fails in every release, so that only its budget ends it.
    handler('spender', { queue: 'budgets', maxAttempts: 10 }, (payload) => {
      onRun({ payload });
      throw new Error('It failed.');
    }),
    handler('costly', { queue: 'budgets', costUnits: 10 }),
    handler('family', { queue: 'budgets' }, async (_payload, context) => {
      await context.child('first', { handler: 'costly', payload: 'family 1' });
      await context.sleep('pause', '2h');
      await context.child('second', { handler: 'costly', payload: 'family 2' });
      await context.child('third', { handler: 'costly', payload: 'family 3' });
    }),

    handler('fair', { queue: 'turns', fairBy: tenantOf }),
    handler('neighbour', { queue: 'links', fairBy: tenantOf }),
    handler('link', { queue: 'links', costUnits: 10 }),
    handler('ordered', { queue: 'orders', orderedBy: tenantOf }),
    handler('perishable', { queue: 'expiry', expiresIn: '1h' }),
    handler('crasher', { queue: 'crashes', backoff: [0] }),
    handler('measurer', { queue: 'sizes' }, (payload) => payload.length),
    handler('filler', { queue: 'sizes' }, (length) => 'x'.repeat(length)),
    // Together, these results are too large for the step's own row.
    handler('collector', { queue: 'sizes' }, async (_payload, context) => {
      const fillers = [200_000, 210_000].map((payload) => ({ handler: 'filler', payload }));
      const results = await context.children('fill', fillers);
      await context.sleep('pause', '2h');
      return results.map(({ length }) => length);
    }),
    handler('overridden rate', { queue: 'limits', rateLimit: [100, '1d'] }),
    handler('overridden group', { queue: 'limits', concurrencyGroup: 'exports', concurrencyLimit: 5 }),
    handler('throttler', { queue: 'limits' }, (payload, context) =>
      onRun({ payload }) === 'before' ? context.throttle('2h') : 'after',
    ),
  ];
}
