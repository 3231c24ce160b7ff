// The ordinary app again, with jobs that have a limit or a key.
import { MARIADB, POSTGRES } from './contenders.mjs';
import { CORE, MILLISECONDS, targets, variantOf } from './figures.mjs';
import { Fleet } from './fleet.mjs';

const CONTENDERS = [POSTGRES, MARIADB];
const LIMITED = ['concurrencyGroup', 'rateLimit', 'fairBy', 'orderedBy'];
/** Plain jobs go last, when V8 has compiled the most, so that the order cannot flatter the ratios. */
const KINDS = [...LIMITED, 'plain'];

const TWICE_PLAIN = CONTENDERS.flatMap((contender) =>
  targets(
    LIMITED.map((kind) => variantOf(contender, kind)),
    { atMost: 2 },
    [variantOf(contender, 'plain')],
  ),
);

async function run(lab) {
  const fleet = await Fleet.start(lab, KINDS);
  await fleet.warmUp();
  const outcome = { 'limits-server': {}, 'limits-workers': {}, 'limits-wait': {} };
  for (const kind of KINDS) {
    const watched = await fleet.watchJobs({ rate: 200, ms: 3000, kinds: [kind] });
    for (const key of ['server', 'workers', 'wait']) outcome[`limits-${key}`][kind] = watched[key];
  }
  return outcome;
}

export const LIMITS = {
  name: 'limits',
  contenders: CONTENDERS,
  rounds: 1,
  figures: {
    'limits-server': { title: 'Server, by kind of job', ...CORE, targets: TWICE_PLAIN },
    'limits-workers': { title: 'Workers, by kind of job', ...CORE, targets: TWICE_PLAIN },
    'limits-wait': { title: 'Median wait, by kind of job', ...MILLISECONDS },
  },
  run,
};
