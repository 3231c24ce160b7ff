import { expect, it, onTestFinished } from 'vitest';
import { boot, eventually, handler, latch, range } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';

const fail = () => Promise.reject(new Error('Down'));

onEveryEngine('failed hooks that hang', (database) => {
  it.for(['by its worker', 'by hand'])(
    "do not stop another handler's hook, for a job buried %s",
    async (how) => {
      const [hanging, called] = [[] as number[], [] as string[]];
      const end = latch();
      const providers = [
        handler('a_hangs', fail, { maxAttempts: 1 }, { failed: (_, n) => (hanging.push(n), end.opened) }),
        handler('b_works', fail, { maxAttempts: 1 }, { failed: (_, text) => void called.push(text) }),
      ];
      const { queuety } = await boot(database, { providers, worker: { concurrency: 10 } });
      onTestFinished(() => end.open());
      const bury = async (name, payload) =>
        how === 'by hand'
          ? queuety.bury(await queuety.dispatch(name, payload).delay('1h'))
          : queuety.dispatch(name, payload);

      for (const n of range(25)) await bury('a_hangs', n);
      await eventually(async () =>
        expect([hanging.length, (await queuety.stats()).buried]).toEqual([10, 25]),
      );
      await bury('b_works', 'other');
      await eventually(() => expect(called).toEqual(['other']), 10_000);
      expect(hanging).toHaveLength(10);

      end.open();
      await eventually(async () => expect(await database.query('SELECT id FROM queuety_hooks')).toEqual([]));
      expect(hanging.toSorted((a, b) => a - b)).toEqual(range(25));
    },
  );
});
