// A job that restarts for each round. A round's step emits a burst of chunks, and returns the name of that burst.
import { setTimeout as sleep } from 'node:timers/promises';
import { QueuetyHandler } from 'queuety';

/** A burst takes several commits, so a fault can cut it in two. */
const CHUNK_GAP_MS = 10;

export function loopHandler(trace) {
  let bursts = 0;

  class Loop {
    async handle(payload, context) {
      const { tag, rounds, chunks, throwsIn, delay, secret, trail = [] } = payload;
      const { id } = context;
      const round = trail.length;
      const name = `round ${round}`;
      const work = async ({ key }) => {
        const burst = `${round} ${process.pid}:${++bursts}`;
        const throws = round === throwsIn && context.attempt === 1;
        trace('work', { id, tag, name, value: burst });
        trace('round', { id, tag, round, key, throws });
        for (let index = 0; index < chunks; index++) {
          context.emit({ tag, round, burst, index, secret });
          if (throws) throw new Error('This attempt was meant to fail.');
          if (index < chunks - 1) await sleep(CHUNK_GAP_MS);
        }
        return burst;
      };
      // Every round uses the same name, so a step that outlived its round would answer for the next one.
      const value = await context.step('emit', work);
      trace('outcome', { id, tag, name, value });
      // The replay after this wait must emit nothing.
      if (round % 2 === 1) await context.sleep('nap', 0.05);
      const longer = [...trail, value];
      return longer.length === rounds ? longer : context.restart({ ...payload, trail: longer }, { delay });
    }
  }
  QueuetyHandler('loop', { maxAttempts: 100, backoff: [0.1] })(Loop);
  return Loop;
}
