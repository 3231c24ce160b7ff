// What encryption costs a worker whose handlers do nothing, where the cost shows most.
import { randomBytes } from 'node:crypto';
import { MARIADB, POSTGRES } from './contenders.mjs';
import { drain, EMPTY, single } from './drains.mjs';
import { JOB_RATE, targets } from './figures.mjs';

const OURS = [POSTGRES, MARIADB];

const encrypted = (contender) => ({
  ...contender,
  name: `${contender.name}-encrypted`,
  label: `${contender.label}, encrypted`,
  encryption: { keys: [randomBytes(32).toString('base64')] },
});

export const ENCRYPTION = single({
  name: 'encryption',
  title: 'Empty jobs with payloads of 1 KB, 100 at once',
  ...JOB_RATE,
  contenders: OURS.flatMap((ours) => [ours, encrypted(ours)]),
  rounds: 2,
  targets: OURS.flatMap((ours) => targets([encrypted(ours)], { atLeast: 0.8 }, [ours])),
  take: async (lab) => (await drain(lab, { ...EMPTY, payloadBytes: 1000 })).rate,
});
