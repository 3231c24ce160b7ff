// A workflow whose steps have undos. It writes down each effect of a step, and each run of an undo.
import { setTimeout as sleep } from 'node:timers/promises';
import { QueuetyHandler, UnrecoverableException } from 'queuety';

/** Long enough for a fault to fall between the start of an undo and its record. */
const UNDO_MS = 80;

export function sagaHandler(trace) {
  let runs = 0;

  class Saga {
    async handle({ tag, ms, ending, undoThrows }, context) {
      const { id } = context;
      const undo = async (name, value, key) => {
        const run = `${process.pid}:${++runs}`;
        const throws = undoThrows && name === 'charge' && context.attempt === 1;
        trace('undo', { run, id, tag, name, value, key });
        await sleep(UNDO_MS);
        trace('undo-end', { run, outcome: throws ? 'threw' : 'returned' });
        if (throws) throw new Error('This undo was meant to fail.');
      };
      const step = async (name, workMs) => {
        const work = async ({ key }) => {
          const value = `${process.pid}:${++runs}`;
          trace('work', { id, tag, name, value });
          trace('effect', { tag, name, key });
          await sleep(workMs);
          return value;
        };
        const value = await context.step(name, work, { undo: (result, { key }) => undo(name, result, key) });
        trace('outcome', { id, tag, name, value });
      };

      await step('reserve', 0);
      await step('charge', ms);
      // They finish in another order than they are called in, and the order of finishing counts.
      await Promise.all([step('pack', 40), step('label', 0)]);
      if (ending === 'buried') throw new UnrecoverableException('This job was meant to be buried.');
      // The cancellation may never come, because its producer was killed or a failover lost it.
      if (ending === 'cancelled') await context.waitFor('approval', { timeout: 2 });
      if (ending === 'expired') await context.waitFor('approval');
    }

    failed(_error, { tag }) {
      trace('failed-hook', { tag });
    }
  }
  QueuetyHandler('saga', { maxAttempts: 100, backoff: [0.2] })(Saga);
  return Saga;
}
