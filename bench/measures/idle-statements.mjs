import { setTimeout as sleep } from 'node:timers/promises';
import { range } from '../statistics.mjs';
import { now, perSecond } from '../time.mjs';
import { GRAPHILE, MARIADB, MYSQL, PGBOUNCER, POSTGRES } from './contenders.mjs';
import { targets } from './figures.mjs';
import { SETTLE_MS, WORKER_SETTINGS, WORKERS } from './fleet.mjs';

const OURS = [POSTGRES, PGBOUNCER, MARIADB, MYSQL];

async function run(lab) {
  const [first, ...further] = range(WORKERS).map(() => lab.agent());
  const { url, countStatements } = await lab.database({ countsStatements: true });
  const rateAfterStarting = async (workers, ms) => {
    await Promise.all(workers.map(({ ask }) => ask('startWorker', { url, ...WORKER_SETTINGS })));
    await sleep(lab.scaled(SETTLE_MS));
    const [before, began] = [await countStatements(), now()];
    await sleep(lab.scaled(ms));
    return perSecond((await countStatements()) - before, now() - began);
  };
  // An error in the first rate is divided among seven workers, so a shorter watch will do.
  const [ofOne, ofAll] = [await rateAfterStarting([first], 4000), await rateAfterStarting(further, 6000)];
  return { 'further-worker': (ofAll - ofOne) / further.length };
}

export const IDLE_STATEMENTS = {
  name: 'idle-statements',
  contenders: [...OURS, GRAPHILE],
  rounds: 1,
  figures: {
    'further-worker': {
      title: 'Each further idle worker',
      unit: 'statements/s',
      better: 'lower',
      targets: targets(OURS, { atMost: 1 }),
    },
  },
  run,
};
