import { WithoutOverlapping } from 'queuety';
import { expect, it } from 'vitest';
import { expectNoLimitRows } from '../limits/support.js';
import { bootFlow, waitingFor } from '../steps/support.js';
import { eventually } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';

const extras = { middleware: ({ keys }) => keys.map((key) => new WithoutOverlapping({ key })) };

async function body(context, note, { keys, waits, child, until }) {
  await context.step('start', () => note(`start ${keys}`) && until && gates[until]);
  if (waits) await context.waitFor('go');
  if (child) await context.child('child', { handler: 'flow', payload: { keys: child } });
}
const gates: Record<string, Promise<void>> = {};

onEveryEngine('a job that needs a free key and the key of a waiting workflow', (database) => {
  it("leaves the free key to that workflow's child", async () => {
    const { queuety, settles } = await bootFlow(database, body, { extras });
    const parent = await queuety.dispatch('flow', { keys: ['a'], waits: true, child: ['b'] });
    const other = await queuety.dispatch('flow', { keys: ['b'], waits: true });
    await queuety.flush();
    const both = await queuety.dispatch('flow', { keys: ['b', 'a'] });
    await settles(both, waitingFor('concurrency'));
    await queuety.send(other, 'go');
    await settles(other, { status: 'completed' });

    await queuety.send(parent, 'go');
    await settles(parent, { status: 'completed' });
    await settles(both, { status: 'completed' });
    await expectNoLimitRows(database);
  });

  it('gives up the free key that it has kept, once the running job turns out to be a workflow', async () => {
    let open;
    gates.first = new Promise((resolve) => (open = resolve));
    const { queuety, settles, log } = await bootFlow(database, body, { extras });
    const other = await queuety.dispatch('flow', { keys: ['b'], waits: true });
    await queuety.flush();
    const parent = await queuety.dispatch('flow', { keys: ['a'], until: 'first', child: ['b'] });
    const flushing = queuety.flush();
    await eventually(() => expect(log).toContain('start a'));
    const both = await queuety.dispatch('flow', { keys: ['b', 'a'] });
    await settles(both, waitingFor('concurrency'));
    await queuety.cancel(other);
    await settles(both, waitingFor('concurrency'));

    open();
    await flushing;
    await settles(parent, { status: 'completed' });
    await settles(both, { status: 'completed' });
    await expectNoLimitRows(database);
  });
});
