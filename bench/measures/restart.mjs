// Whether the rounds of a loop that uses `context.restart` get slower as it goes on.
import { setTimeout as sleep } from 'node:timers/promises';
import { median } from '../statistics.mjs';
import { until } from '../time.mjs';
import { MARIADB, POSTGRES } from './contenders.mjs';
import { single } from './drains.mjs';
import { MILLISECONDS, targets, variantOf } from './figures.mjs';
import { WORKER_SETTINGS } from './fleet.mjs';

const OURS = [POSTGRES, MARIADB];
const ROUNDS = 10_000;
const WARM_UP_ROUNDS = 2000;
const COMPARED_ROUNDS = 500;

const FIRST = 'first 500 rounds';
const LAST = 'last 500 rounds';

async function take(lab) {
  const [dispatcher, worker] = [lab.agent(), lab.agent()];
  const { url } = await lab.database();
  await dispatcher.ask('connect', { url });
  await worker.ask('startLooper', { url, concurrency: WORKER_SETTINGS.concurrency });
  const timesOfLoop = async (rounds) => {
    await dispatcher.ask('sendOne', { payload: { round: 0, rounds } });
    // A loop may take minutes, so give up only on one that stands still.
    for (let started = 0; started <= rounds;) {
      const before = started;
      await until('the next round', async () => (started = await worker.ask('countRounds')) > before, 250);
      if (started <= rounds) await sleep(250);
    }
    return worker.ask('takeRoundTimes', { rounds });
  };
  await timesOfLoop(lab.scaled(WARM_UP_ROUNDS));
  const [times, compared] = [await timesOfLoop(lab.scaled(ROUNDS)), lab.scaled(COMPARED_ROUNDS)];
  return { [FIRST]: median(times.slice(0, compared)), [LAST]: median(times.slice(-compared)) };
}

export const RESTART = {
  ...single({
    name: 'restart',
    title: 'Median round of a loop of 10,000 restarts',
    ...MILLISECONDS,
    contenders: OURS,
    rounds: 1,
    targets: OURS.flatMap((ours) =>
      targets([variantOf(ours, LAST)], { atMost: 1.2 }, [variantOf(ours, FIRST)]),
    ),
    take,
  }),
  group: 'workflows',
};
