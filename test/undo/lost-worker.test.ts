import { expect, it } from 'vitest';
import { recoverNow } from '../faults/faulty-worker.js';
import { eventually } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';
import { bootFlow, fail, undoable, undosOf } from './support.js';

onEveryEngine("a cancelled job's step on a lost worker", (database) => {
  it.each([
    ['result', () => 'first charge'],
    ['error', () => fail('Connection reset.')],
  ])('cannot store its %s while the undo runs the step again', async (_what, lateAnswer) => {
    // Both apps share these, because the lost worker joins again and may be the worker that runs the undo.
    const log = [];
    const charges = [];
    const note = (entry) => log.push(entry);
    const charge = () => new Promise((resolve) => charges.push(resolve));
    const flow = async (context) => {
      await undoable(context, note, 'reserve');
      await undoable(context, note, 'charge', charge).finally(() => note('first run stopped'));
    };
    const [lost, other] = [await bootFlow(database, flow), await bootFlow(database, flow)];
    const { queuety } = other;
    const id = await queuety.dispatch('flow');
    const flushes = [lost.queuety.flush()];
    await eventually(() => expect(charges).toHaveLength(1));
    await queuety.cancel(id);
    other.advance(601);
    await recoverNow(other);
    flushes.push(queuety.flush());
    await eventually(() => expect(charges).toHaveLength(2));
    const before = await queuety.steps(id);

    charges[0](lateAnswer());
    await eventually(() => expect(log).toContain('first run stopped'));
    const after = await queuety.steps(id);
    charges[1]('second charge');
    await Promise.all(flushes);

    expect(after).toEqual(before);
    expect(log.slice(-2)).toEqual(['undo second charge', 'undo reserve']);
    expect(await undosOf(queuety, id)).toEqual(['reserve done', 'charge done']);
  });
});
