// How fast one worker gets through a backlog.
import { lengthOf } from '../agent/job.mjs';
import { range, sum } from '../statistics.mjs';
import { perSecond } from '../time.mjs';
import {
  BATCHED_GRAPHILE,
  BULLMQ_POSTGRES,
  BULLMQ_REDIS,
  DBOS,
  GRAPHILE,
  MARIADB,
  POSTGRES,
  withUndo,
} from './contenders.mjs';
import { JOB_RATE, targets } from './figures.mjs';
import { collectStarts } from './starts.mjs';

const OURS = [POSTGRES, MARIADB];
const WARM_UP_SHARE = 0.1;
const STEPS_A_JOB = 20;

/** The jobs are always stored over loopback, which is not timed. */
async function storeBacklog(lab, database, { count, kinds, payloadBytes }) {
  const { ask } = lab.agent();
  await ask('connect', { url: database.url, kinds, payloadBytes, encryption: lab.contender.encryption });
  await ask('store', { count });
  // Autovacuum has had no time to do this, and a peer's claim would be planned for an empty table.
  if (lab.contender.isPeer) await database.analyse?.();
}

/** Returns the numbers of the jobs that started after the warm-up, the time until their results were stored, and their rate. */
export async function drain(lab, { jobs, isLinked = true, kinds, payloadBytes, ...settings }) {
  const { share = 1, tuning, hasNoQueue, encryption } = lab.contender;
  const [worker, database, count] = [lab.agent(), await lab.database(), lab.scaled(jobs * share)];
  if (!hasNoQueue) await storeBacklog(lab, database, { count, kinds, payloadBytes });
  const url = isLinked ? (await lab.link(database.url)).url : database.url;
  await worker.ask('startWorker', { url, drains: count, kinds, tuning, encryption, ...settings });
  const endedAt = await worker.ask('untilDrained', { count });
  const counted = [...(await collectStarts([worker], range(count)))].slice(Math.floor(count * WARM_UP_SHARE));
  const ms = endedAt - counted[0][1];
  return { numbers: counted.map(([n]) => n), ms, rate: perSecond(counted.length, ms) };
}

/** A measure with a single figure, which has the measure's name. */
export const single = ({ name, contenders, rounds, take, ...figure }) => ({
  name,
  contenders,
  rounds,
  figures: { [name]: figure },
  run: async (lab) => ({ [name]: await take(lab) }),
});

const busySlots = (name, title, backlog) =>
  single({
    name,
    title,
    unit: 'share of the slots',
    better: 'higher',
    contenders: [...OURS, BULLMQ_REDIS],
    rounds: 1,
    targets: targets(OURS, { atLeast: 0.93 }),
    async take(lab) {
      const { numbers, ms } = await drain(lab, backlog);
      return sum(numbers.map((n) => lengthOf(n, backlog.job.waitsMs))) / (backlog.concurrency * ms);
    },
  });

export const EMPTY = { jobs: 60_000, concurrency: 100 };
export const MIXED = { jobs: 13_000, concurrency: 100, job: { waitsMs: [5, 45] } };

export const OVER_THE_LINK = [
  busySlots('slots-10', 'Slots kept busy by jobs of 10 ms, 10 at once', {
    jobs: 2800,
    concurrency: 10,
    job: { waitsMs: [10, 10] },
  }),
  busySlots('slots-100', 'Slots kept busy by jobs of 5 to 45 ms, 100 at once', MIXED),
  single({
    name: 'tenants',
    title: 'Jobs of 5 to 45 ms, with 200 tenant groups in Queuety only',
    ...JOB_RATE,
    contenders: [...OURS, BULLMQ_REDIS],
    rounds: 2,
    targets: targets(OURS, { atLeast: 1 }, [BULLMQ_REDIS]),
    take: async (lab) => (await drain(lab, { ...MIXED, kinds: ['concurrencyGroup'] })).rate,
  }),
  single({
    name: 'empty',
    title: 'Empty jobs, 100 at once',
    ...JOB_RATE,
    contenders: [...OURS, BULLMQ_REDIS, BULLMQ_POSTGRES, GRAPHILE, BATCHED_GRAPHILE],
    rounds: 2,
    targets: targets(OURS, { atLeast: 2 }, [BULLMQ_REDIS]),
    take: async (lab) => (await drain(lab, EMPTY)).rate,
  }),
];

export const STEPS = single({
  name: 'steps',
  title: 'Workflows of 20 steps, 100 at once',
  unit: 'steps/s',
  better: 'higher',
  contenders: [...OURS, ...OURS.map(withUndo), DBOS],
  rounds: 1,
  targets: targets([POSTGRES], { atLeast: 10 }, [DBOS]),
  async take(lab) {
    const job = { steps: STEPS_A_JOB, hasUndo: lab.contender.hasUndo };
    const backlog = { jobs: 3000, concurrency: 100, job, isLinked: false };
    return STEPS_A_JOB * (await drain(lab, backlog)).rate;
  },
});
