// What a queue costs an ordinary app, and how soon it starts that app's jobs.
import {
  BULLMQ_POSTGRES,
  BULLMQ_REDIS,
  GRAPHILE,
  MARIADB,
  MYSQL,
  PGBOUNCER,
  POSTGRES,
} from './contenders.mjs';
import { CORE, MILLISECONDS, targets } from './figures.mjs';
import { Fleet } from './fleet.mjs';

const SQL_PEERS = [GRAPHILE, BULLMQ_POSTGRES];
/** These have no notifications, so their workers must poll. */
const POLLING = [MARIADB, MYSQL, PGBOUNCER];

const HALF_THE_SERVER_TIME = targets([POSTGRES], { atMost: 0.5 }, SQL_PEERS);
const WAIT_TARGETS = [
  ...targets([POSTGRES], { atMost: 0.7 }, SQL_PEERS),
  ...targets(POLLING, { under: 3 }, SQL_PEERS),
];

const IDLE = {
  'idle-server': { title: 'Server, idle', ...CORE, targets: targets([POSTGRES], { atMost: 1 }, [GRAPHILE]) },
  'idle-workers': { title: 'Workers, idle', ...CORE },
};

const AT_20 = {
  '20-server': {
    title: 'Server at 20 jobs/s',
    ...CORE,
    targets: [...HALF_THE_SERVER_TIME, ...targets(POLLING, { atMost: 1 }, SQL_PEERS)],
  },
  '20-workers': {
    title: 'Workers at 20 jobs/s',
    ...CORE,
    targets: targets([POSTGRES], { atMost: 0.6 }, SQL_PEERS),
  },
  '20-wait': { title: 'Median wait at 20 jobs/s', ...MILLISECONDS, targets: WAIT_TARGETS },
};

const AT_200 = {
  '200-server': { title: 'Server at 200 jobs/s', ...CORE, targets: HALF_THE_SERVER_TIME },
  '200-workers': { title: 'Workers at 200 jobs/s', ...CORE },
  '200-wait': { title: 'Median wait at 200 jobs/s', ...MILLISECONDS, targets: WAIT_TARGETS },
  '200-slow-wait': { title: '99th percentile of the wait at 200 jobs/s', ...MILLISECONDS },
  connections: { title: 'Connections to the server', unit: 'connections', better: 'lower' },
  memory: { title: 'Memory of the largest worker', unit: 'MiB', better: 'lower' },
};

async function run(lab, isWanted) {
  const wantsAny = (figures) => Object.keys(figures).some(isWanted);
  const fleet = await Fleet.start(lab);
  const outcome = {};
  if (wantsAny(IDLE)) {
    const { server, workers } = await fleet.watchIdle(6000);
    Object.assign(outcome, { 'idle-server': server, 'idle-workers': workers });
  }
  if (wantsAny({ ...AT_20, ...AT_200 })) await fleet.warmUp();
  if (wantsAny(AT_20)) {
    const { server, workers, wait } = await fleet.watchJobs({ rate: 20, ms: 6000 });
    Object.assign(outcome, { '20-server': server, '20-workers': workers, '20-wait': wait });
  }
  if (wantsAny(AT_200)) {
    const { server, workers, wait, slowWait } = await fleet.watchJobs({ rate: 200, ms: 4000 });
    Object.assign(outcome, {
      '200-server': server,
      '200-workers': workers,
      '200-wait': wait,
      '200-slow-wait': slowWait,
      connections: await fleet.database.countConnections(),
      memory: fleet.largestWorkerMiB(),
    });
  }
  return outcome;
}

export const APP = {
  name: 'app',
  contenders: [POSTGRES, PGBOUNCER, MARIADB, MYSQL, ...SQL_PEERS, BULLMQ_REDIS],
  rounds: 2,
  figures: { ...IDLE, ...AT_20, ...AT_200 },
  run,
};
