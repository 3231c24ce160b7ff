// The same @nestjs/bullmq app, with default job options, on Redis and on Queuety.
import { BULLMQ_REDIS, MARIADB, POSTGRES } from './contenders.mjs';
import { drain, EMPTY, single } from './drains.mjs';
import { JOB_RATE, targets } from './figures.mjs';

const asNestApp = (contender) => ({
  ...contender,
  name: `nest-${contender.server}`,
  label: `@nestjs/bullmq, ${contender.label}`,
  product: 'nest-bullmq',
});

const OURS = [POSTGRES, MARIADB].map(asNestApp);
const REDIS = asNestApp(BULLMQ_REDIS);

const measure = (name, title, atLeast, backlog) =>
  single({
    name,
    title,
    ...JOB_RATE,
    contenders: [...OURS, REDIS],
    rounds: 2,
    targets: targets(OURS, { atLeast }, [REDIS]),
    take: async (lab) => (await drain(lab, backlog)).rate,
  });

export const NEST_BULLMQ = [
  measure('nest-10', 'Jobs of 10 ms in a @Processor, 10 at once', 1, {
    jobs: 4000,
    concurrency: 10,
    job: { waitsMs: [10, 10] },
  }),
  measure('nest-empty', 'Empty jobs in a @Processor, 100 at once', 1.5, EMPTY),
];
