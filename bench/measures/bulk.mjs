// How fast one worker gets through a backlog of empty jobs that it is given 500 at a time.
import { BULK_SIZE } from '../agent/job.mjs';
import { MARIADB, PG_BOSS, POSTGRES } from './contenders.mjs';
import { drain, single } from './drains.mjs';
import { JOB_RATE, targets } from './figures.mjs';

const OURS = [POSTGRES, MARIADB];

/** Ten calls at once is Queuety's default, and as many as pg-boss's default pool has connections. */
const BACKLOG = { jobs: 200_000, concurrency: 10, bulkSize: BULK_SIZE, kinds: ['bulk'] };

export const BULK = single({
  name: 'bulk',
  title: `Empty jobs in calls of ${BULK_SIZE}, 10 calls at once`,
  ...JOB_RATE,
  contenders: [...OURS, PG_BOSS],
  rounds: 3,
  targets: targets(OURS, { atLeast: 1 }, [PG_BOSS]),
  take: async (lab) => (await drain(lab, BACKLOG)).rate,
});
