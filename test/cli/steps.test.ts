import { expect, it } from 'vitest';
import { bootFlow } from '../steps/support.js';
import { onSqlite } from '../support/engines.js';
import { failure, json, run } from './support.js';

onSqlite('the command line', (database) => {
  it("shows a job's steps as text, and sends it an event", async () => {
    const { queuety, settles } = await bootFlow(database, async (context) => {
      await context.step('red \x1b[31m', () => {});
      return (await context.waitFor('approval')).data;
    });
    const id = await queuety.dispatch('flow');
    await queuety.flush();

    const { stdout } = await run(database, 'inspect', id);
    expect(stdout).toMatch(/waiting for an event[^]*red .+ step +completed[^]*approval +waitFor +waiting/);
    expect(stdout).not.toContain('\x1b');
    expect((await json(database, 'inspect', id)).steps).toMatchObject([
      { kind: 'step' },
      { kind: 'waitFor' },
    ]);

    expect(await run(database, 'send', id, 'approval', '--data', '{by')).toEqual(
      failure(2, 'not valid JSON'),
    );
    await json(database, 'send', id, 'approval', '--data', ' {"by":7} ');
    await settles(id, { result: { by: 7 } });
    expect(await run(database, 'send', id, 'approval')).toEqual(failure(1, 'is completed'));
  });

  it('sends an event with an id only once', async () => {
    const { queuety, settles } = await bootFlow(database, async (context) => [
      (await context.waitFor('first', { event: 'payment' })).data,
      (await context.waitFor('second', { event: 'payment' })).data,
    ]);
    const id = await queuety.dispatch('flow');
    for (const [data, eventId] of ['a', 'a', 'b'].entries())
      await json(database, 'send', id, 'payment', '--id', eventId, '--data', data);
    await settles(id, { result: [0, 2] });
  });
});
