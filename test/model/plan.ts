import type { Random } from './harness/random.js';
import { concurrencyFrom } from './workload/catalog.js';
import { DISPATCHES } from './workload/dispatches.js';
import { fallbackFrom } from './workload/fallback.js';
import { TRAIT_NAMES } from './workload/generator.js';
import { OPERATIONS } from './workload/operator.js';

export type Plan = ReturnType<typeof planFrom>;

/**
 * What one seed is made of. Each seed leaves out about half of the features, and leans on a few of the rest. That finds
 * more than an even mix would, in which any two rare features would seldom meet in one job.
 *
 * `privacy` picks the rotation and the erases. It is a source of its own, so a seed with neither is the same as without them.
 */
export function planFrom(random: Random, privacy: Random) {
  const some = (names: string[], share: number) => names.filter(() => random.chance(share));
  const traits = new Set([
    ...some(TRAIT_NAMES, 0.45),
    ...some(['steps', 'failures', 'slowWork'], 0.6),
    ...some(['undos', 'streams'], 0.25),
  ]);
  const plan = {
    workers: random.pick([1, 1, 1, 2, 2, 2, 3]),
    worker: {
      concurrency: concurrencyFrom(random),
      maxCostUnits: random.pick([undefined, undefined, undefined, 5]),
    },
    usesWork: random.chance(0.5),
    workersStartLate: random.chance(0.2),
    dispatcherHasHandlers: random.chance(0.5),
    odds: Object.fromEntries([...traits].map((name) => [name, random.pick([0.15, 0.3, 0.6])])),
    dispatches: ['dispatch', ...some(Object.keys(DISPATCHES), 0.5), ...some(['unique', 'unique'], 0.2)],
    operations: [
      'send',
      ...some(Object.keys(OPERATIONS), 0.45),
      ...some(['schedules', 'retry', 'steerUndo', 'update'], 0.3),
    ],
    disruptions: some(['crashes', 'shutdowns'], 0.4),
    hasAlerts: random.chance(0.3),
    hasTransactions: random.chance(0.6),
    isEncrypted: random.chance(0.35),
    fallback: traits.has('strangeNames') ? fallbackFrom(random) : undefined,
    /** The moves after which the encryption key's rotation goes on to its next deploy. */
    deploysAfter: [] as number[],
  };
  // Reruns show only after a crash.
  if ((traits.has('reruns') || plan.fallback?.config.rerunsAfterCrash) && random.chance(0.4))
    plan.odds.poison = 0.3;
  if (plan.isEncrypted && privacy.chance(0.6))
    plan.deploysAfter = [privacy.between(3, 9), privacy.between(10, 15)];
  // An erase needs tagged jobs, and the even mix would seldom give a seed both.
  if (privacy.chance(0.25)) {
    Object.assign(plan.odds, { tags: 0.6, tagConfig: 0.15 });
    plan.operations.push(...Array(4).fill('erase'));
  }
  return plan;
}
