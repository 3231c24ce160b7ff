// Queuety with 20,000,000 ended jobs in its tables.
import { setTimeout as sleep } from 'node:timers/promises';
import { HISTORY_MS } from '../lab/history.mjs';
import { labelHistory } from '../lab/history-labels.mjs';
import { perSecond } from '../time.mjs';
import { MARIADB, POSTGRES, withHistory } from './contenders.mjs';
import { drain, EMPTY, MIXED } from './drains.mjs';
import { CORE, JOB_RATE, MILLISECONDS, targets, variantOf } from './figures.mjs';
import { Fleet } from './fleet.mjs';
import { CALL_NAMES, LOOKUP_NAMES } from '../agent/operator.mjs';

const FRESH = [POSTGRES, MARIADB];
const OLD = FRESH.map(withHistory);
const PAIRS = FRESH.flatMap((fresh, at) => [OLD[at], fresh]);

const besideFresh = (bound) => OLD.flatMap((old, at) => targets([old], bound, [FRESH[at]]));
const NO_DEARER = { targets: besideFresh({ atMost: 1.1 }) };
const NO_SLOWER = { ...JOB_RATE, targets: besideFresh({ atLeast: 0.9 }) };

const eachUnder = (under, calls) =>
  OLD.flatMap((old) =>
    targets(
      calls.map((call) => variantOf(old, call)),
      { under },
    ),
  );

const CALLS = {
  name: 'history-calls',
  contenders: OLD,
  rounds: 1,
  figures: {
    'history-calls': {
      title: 'Time of a call',
      ...MILLISECONDS,
      targets: eachUnder(200, CALL_NAMES),
    },
  },
  async run(lab) {
    const { url, count } = await lab.database();
    return { 'history-calls': await lab.agent().ask('timeCalls', { url, count }) };
  },
};

const LOOKUPS = {
  name: 'history-lookups',
  contenders: OLD,
  rounds: 1,
  figures: {
    'history-lookups': { title: 'Time of a lookup', ...MILLISECONDS, targets: eachUnder(20, LOOKUP_NAMES) },
  },
  async run(lab) {
    const database = await lab.database();
    const unlabel = await labelHistory(database);
    const times = await lab.agent().ask('timeLookups', { url: database.url, count: database.count });
    await unlabel();
    return { 'history-lookups': times };
  },
};

const COSTS = {
  name: 'history-costs',
  contenders: PAIRS,
  rounds: 3,
  figures: {
    'history-idle': { title: 'Server, idle', ...CORE, ...NO_DEARER },
    'history-20': { title: 'Server at 20 jobs/s', ...CORE, ...NO_DEARER },
    'history-workers': { title: 'Workers at 20 jobs/s', ...CORE, ...NO_DEARER },
    'history-200': { title: 'Server at 200 jobs/s', ...CORE, ...NO_DEARER },
    'history-wait': { title: 'Median wait at 200 jobs/s', ...MILLISECONDS, ...NO_DEARER },
  },
  async run(lab) {
    const fleet = await Fleet.start(lab);
    const idle = await fleet.watchIdle(4000);
    await fleet.warmUp();
    const slow = await fleet.watchJobs({ rate: 20, ms: 6000 });
    const fast = await fleet.watchJobs({ rate: 200, ms: 4000 });
    return {
      'history-idle': idle.server,
      'history-20': slow.server,
      'history-workers': slow.workers,
      'history-200': fast.server,
      'history-wait': fast.wait,
    };
  },
};

const rate = (name, title, backlog) => ({
  name,
  contenders: PAIRS,
  rounds: 3,
  figures: { [name]: { title, ...NO_SLOWER } },
  run: async (lab) => ({ [name]: (await drain(lab, backlog)).rate }),
});

const LOAD = { rate: 2000, kind: 'brief' };
/** PostgreSQL reuses an index page only after the second vacuum, and at this size a vacuum comes about every two minutes. */
const STEADY = { ms: 360_000, lastMs: 80_000, retention: '20s' };
/** What passes retention between two purges, which are five minutes apart. */
const BACKLOG = LOAD.rate * 300;

/** Jobs come at 2,000 a second throughout. First they alone are purged, and then the oldest part of the history too. */
async function purge(lab) {
  const database = await lab.database();
  const { url, count, madeAt } = database;
  const [keeper, worker, dispatcher, purger] = [lab.agent(), lab.agent(), lab.agent(), lab.agent()];
  // A job whose handler no worker has is kept for the longest retention of any worker. This worker's is the default.
  await keeper.ask('startWorker', { url, concurrency: 1 });
  await worker.ask('startWorker', { url, concurrency: 100, kinds: [LOAD.kind], retention: STEADY.retention });
  await dispatcher.ask('connect', { url, kinds: [LOAD.kind] });
  const send = (ms) => dispatcher.ask('sendSteadily', { ...LOAD, ms: lab.scaled(ms) });

  await send(STEADY.ms - STEADY.lastMs);
  const before = await database.sizeOfJobs();
  const sent = await send(STEADY.lastMs);
  const growth = ((await database.sizeOfJobs()) - before) / (sent * (before / count));

  const backlog = lab.scaled(BACKLOG);
  const olderThanMs = Date.now() - (madeAt - HISTORY_MS * (1 - backlog / count));
  const purging = purger.ask('timePurge', { url, olderThanMs });
  let isPurging = true;
  void purging.finally(() => (isPurging = false)).catch(() => {});
  while (isPurging) await send(1000);
  const { purged, ms } = await purging;

  await sleep(1000);
  const waiting = await dispatcher.ask('countWaiting', { handler: LOAD.kind });
  if (waiting > 0) throw new Error(`The worker fell behind: ${waiting} jobs wait after a second.`);
  return { 'history-purge': perSecond(purged, ms), 'history-growth': growth };
}

const PURGE = {
  name: 'history-purge',
  contenders: OLD,
  rounds: 1,
  figures: {
    'history-purge': {
      title: 'Purge, while 2,000 jobs/s run',
      ...JOB_RATE,
      targets: targets(OLD, { atLeast: 2000 }),
    },
    'history-growth': {
      title: 'Growth of the table in the last 80 s',
      unit: 'share of what the new jobs take',
      better: 'lower',
      targets: targets(OLD, { atMost: 0.1 }),
    },
  },
  run: purge,
};

/** Together they take half an hour, so they run only when they are asked for. The purge changes the history, and is last. */
export const HISTORY = [
  CALLS,
  LOOKUPS,
  COSTS,
  rate('history-tenants', 'Jobs of 5 to 45 ms in 200 tenant groups', {
    ...MIXED,
    kinds: ['concurrencyGroup'],
  }),
  rate('history-empty', 'Empty jobs', EMPTY),
  PURGE,
].map((measure) => ({ ...measure, group: 'history' }));
