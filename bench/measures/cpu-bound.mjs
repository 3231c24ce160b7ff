// Whether a burst of jobs that block the event loop spreads to a second worker.
import { setTimeout as sleep } from 'node:timers/promises';
import { now, perSecond } from '../time.mjs';
import { MARIADB, POSTGRES } from './contenders.mjs';
import { JOB_RATE, targets, variantOf } from './figures.mjs';
import { SETTLE_MS } from './fleet.mjs';
import { collectStarts } from './starts.mjs';

const CONTENDERS = [POSTGRES, MARIADB];
const JOB_MS = 20;
const BURST = 200;

async function run(lab) {
  const [dispatcher, first, second] = [lab.agent(), lab.agent(), lab.agent()];
  const database = await lab.database();
  await dispatcher.ask('connect', { url: database.url });
  const settings = { url: (await lab.link(database.url)).url, concurrency: 10, job: { computesMs: JOB_MS } };

  const workers = [];
  const rateAfterAdding = async (worker) => {
    await worker.ask('startWorker', settings);
    workers.push(worker);
    await sleep(lab.scaled(SETTLE_MS));
    const sentAt = now();
    const startedAt = await collectStarts(
      workers,
      await dispatcher.ask('store', { count: lab.scaled(BURST) }),
    );
    return perSecond(startedAt.size, Math.max(...startedAt.values()) + JOB_MS - sentAt);
  };
  return {
    'cpu-bound': { 'one worker': await rateAfterAdding(first), 'two workers': await rateAfterAdding(second) },
  };
}

export const CPU_BOUND = {
  name: 'cpu-bound',
  contenders: CONTENDERS,
  rounds: 1,
  figures: {
    'cpu-bound': {
      title: 'Jobs that compute for 20 ms',
      ...JOB_RATE,
      targets: CONTENDERS.flatMap((contender) =>
        targets([variantOf(contender, 'two workers')], { atLeast: 1.6 }, [
          variantOf(contender, 'one worker'),
        ]),
      ),
    },
  },
  run,
};
