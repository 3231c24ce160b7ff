import { SCHEMA_TABLES } from '../harness/database.js';
import { ABSENT } from '../workload/catalog.js';
import { LONG_TICK_MS, type World } from '../world.js';

// Every table must be in one of these three lists, so a new table cannot be forgotten.

/** These have a row for each handler or live worker, however many jobs there have been. */
const KEPT = [...SCHEMA_TABLES, 'handlers', 'retentions', 'subscribers', 'controls', 'duties', 'workers'];

/** These are empty soon after every job has ended, and the operator has undone every setting. */
const OWED = ['arrivals', 'cascades', 'inbox', 'leaders', 'orders', 'revocations', 'schedules'];

/** These are empty once the jobs are past retention. */
const PURGED = [
  'jobs',
  'audit',
  'chunks',
  'events',
  'expiries',
  'limits',
  'hooks',
  'keys',
  'wait_lists',
  'logs',
  'metrics',
  'payloads',
  'replacements',
  'reservations',
  'results',
  'job_groups',
  'steps',
  'tags',
  'totals',
  'total_changes',
];

const MOST_TICKS = 12;

/** MySQL gives names as buffers. */
const asText = (_key: string, value) =>
  value?.type === 'Buffer' ? Buffer.from(value.data).toString() : value;

/** Ticks until none of the sources has a row. A source is a table, perhaps with a condition. */
async function expectToEmpty(
  { history, database, time }: World,
  sources: string[],
  tick: () => Promise<void>,
) {
  const counts = sources.map((source, at) => `(SELECT COUNT(*) FROM queuety_${source}) AS count${at}`);
  for (let ticks = 0; ; ticks++) {
    const [row] = await time.holdFor<any[]>(database.query(`SELECT ${counts.join(', ')}`));
    const left = sources.filter((_source, at) => row[`count${at}`] > 0);
    if (left.length === 0) return;
    if (ticks < MOST_TICKS) await tick();
    else {
      for (const source of left)
        history.note(
          `${source}: ${JSON.stringify(await database.query(`SELECT * FROM queuety_${source} LIMIT 5`), asText)}`,
        );
      return history.abort(`Rows are left in: ${left.join('; ')}.`);
    }
  }
}

export async function checkNothingIsOwed(world: World) {
  const unknown = world.database.tables.filter((table) => ![...KEPT, ...OWED, ...PURGED].includes(table));
  world.history.expect(
    unknown.length === 0,
    `The model test does not know when these tables are emptied: ${unknown}.`,
  );
  // A chain's, a batch's or a family's budget stays spent until its row is purged.
  const permits = "limits WHERE used <> 0 AND kind <> 'spending'";
  // A throttle's rows stay until the next throttle, and an encryption key's until it is retired.
  const settings = "controls WHERE kind NOT IN ('throttle', 'closed', 'key')";
  // The wait lists and hooks of a handler that no worker has are left to the daily sweep.
  const served = [`wait_lists WHERE handler <> '${ABSENT}'`, `hooks WHERE target <> '${ABSENT}'`];
  await expectToEmpty(world, [...OWED, settings, permits, ...served], () => world.tick(LONG_TICK_MS));
}

export function checkNothingIsLeft(world: World, passRetention: () => Promise<void>) {
  return expectToEmpty(world, [...OWED, ...PURGED], passRetention);
}
