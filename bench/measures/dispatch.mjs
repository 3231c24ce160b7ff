// How fast one process stores jobs, with no worker running.
import { BULLMQ_POSTGRES, BULLMQ_REDIS, GRAPHILE, MARIADB, POSTGRES } from './contenders.mjs';
import { JOB_RATE } from './figures.mjs';

const WARM_UP_MS = 500;
const TIMED_MS = 1000;

const FIGURES = {
  'dispatch-1': { title: 'One caller awaiting each dispatch', ...JOB_RATE, calls: { callers: 1 } },
  'dispatch-100': { title: '100 callers, each awaiting a dispatch', ...JOB_RATE, calls: { callers: 100 } },
  'dispatch-batch': { title: 'Batches of 1,000', ...JOB_RATE, calls: { inBatches: true } },
};

async function run(lab, isWanted) {
  const { ask } = lab.agent();
  await ask('connect', { url: (await lab.database()).url });
  const outcome = {};
  for (const [name, { calls }] of Object.entries(FIGURES)) {
    if (!isWanted(name)) continue;
    await ask('sendFlatOut', { ...calls, ms: lab.scaled(WARM_UP_MS) });
    outcome[name] = await ask('sendFlatOut', { ...calls, ms: lab.scaled(TIMED_MS) });
  }
  await ask('assertAllStored');
  return outcome;
}

export const DISPATCH = {
  name: 'dispatch',
  contenders: [POSTGRES, MARIADB, GRAPHILE, BULLMQ_POSTGRES, BULLMQ_REDIS],
  rounds: 1,
  figures: FIGURES,
  run,
};
