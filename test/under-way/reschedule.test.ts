import { expect, it } from 'vitest';
import { bootFlow, waitingFor } from '../steps/support.js';
import { onEveryEngine } from '../support/engines.js';

onEveryEngine('reschedule of a workflow', (database) => {
  it.for([
    ['ends a sleep', (context) => context.sleep('pause', '3d')],
    ['times out a wait', (context) => context.waitFor('approval', { timeout: '3d' })],
    ['times out a wait that has no timeout', (context) => context.waitFor('approval')],
  ])('%s', async ([, wait]: any) => {
    const { queuety, settles } = await bootFlow(database, async (context) => (await wait(context)) ?? 'over');
    const id = await queuety.dispatch('flow');
    await settles(id, { status: 'pending' });
    await queuety.reschedule(id, { delay: 0 });
    await settles(id, { status: 'completed', result: 'over' });
  });

  it('lengthens a wait, which an event can still end', async () => {
    const { queuety, settles, advance } = await bootFlow(database, (context) =>
      context.waitFor('approval', { timeout: '1h' }),
    );
    const id = await queuety.dispatch('flow');
    await queuety.flush();
    await queuety.reschedule(id, { delay: '1d' });
    advance('23h');
    await settles(id, waitingFor('event'));
    await queuety.send(id, 'approval', 'yes');
    await settles(id, { status: 'completed', result: { data: 'yes' } });
  });

  it('ends only the wait that would have ended first', async () => {
    const { queuety, settles, statusesOf } = await bootFlow(database, (context) =>
      Promise.all([context.sleep('reminder', '1h'), context.waitFor('approval', { timeout: '3d' })]),
    );
    const id = await queuety.dispatch('flow');
    await queuety.flush();
    await queuety.reschedule(id, { delay: 0 });
    await settles(id, waitingFor('event'));
    expect(await statusesOf(id)).toEqual(['reminder completed', 'approval waiting']);
  });

  it('is refused while the job waits only for its children', async () => {
    const { queuety, settles } = await bootFlow(database, (context) =>
      context.child('part', { handler: 'absent' }),
    );
    const id = await queuety.dispatch('flow');
    await queuety.flush();
    await expect(queuety.reschedule(id, { delay: 0 })).rejects.toThrow('waits for its children');
    await settles(id, waitingFor('job'));
  });
});
