import { modelLosses, SLACK_MS } from './losses.mjs';
import { modelLostCommits } from './lost-commits.mjs';

/** Items without a key are left out. */
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (key === undefined) continue;
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** The trace and the final tables, joined for the checks. */
export function historyOf(trace, tables, failover, setup) {
  const offered = new Map(trace.filter(({ type }) => type === 'offer').map((offer) => [offer.name, offer]));
  const lostCommits = modelLostCommits(failover, offered);
  const { isUndone, isEndLost, promotedAt } = lostCommits;
  const undone = trace.filter(isUndone);
  const byType = groupBy(trace, (record) => (isUndone(record) ? undefined : record.type));
  const records = (type) => byType.get(type) ?? [];
  const index = (type, key) => new Map(records(type).map((record) => [record[key], record]));
  const lostAt = modelLosses(records('fault'), setup);

  const ends = index('end', 'run');
  const exits = index('exit', 'pid');
  const runs = records('start').map((start) => {
    const end = ends.get(start.run);
    const exitedAt = exits.get(start.pid).at;
    const endedAt = end?.at ?? exitedAt;
    // A worker that wakes may start a job that it claimed before, and has lost since.
    const lostOrEndedAt = lostAt(start.pid, start.at - SLACK_MS, endedAt) ?? endedAt;
    const mayRepeat = start.at < promotedAt && isEndLost(start.id, start.attempt);
    const liveUntil = Math.min(lostOrEndedAt, mayRepeat ? promotedAt : Infinity);
    return { ...start, outcome: end?.outcome, endedAt, exitedAt, liveUntil, mayRepeat };
  });
  const runsOf = groupBy(runs, ({ id }) => id);
  const settlementsOf = groupBy(records('settled'), ({ id }) => id);
  for (const job of tables.jobs) {
    job.runs = (runsOf.get(job.id) ?? []).sort((a, b) => a.attempt - b.attempt || a.at - b.at);
    job.settlements = settlementsOf.get(job.id) ?? [];
  }

  const offerNameOf = ({ payload }) => payload.tag?.replace(/\.\d+$/, '');
  const jobsOf = groupBy(tables.jobs, offerNameOf);
  const acknowledgements = index('acknowledged', 'name');
  const rollbacks = index('rolled-back', 'name');
  const offers = records('offer').map((offer) => ({
    ...offer,
    acknowledged: acknowledgements.get(offer.name),
    isRolledBack: rollbacks.has(offer.name),
    jobs: jobsOf.get(offer.name) ?? [],
  }));
  for (const offer of offers) for (const job of offer.jobs) job.offer = offer;

  const byId = new Map(tables.jobs.map((job) => [job.id, job]));
  const byTag = new Map(tables.jobs.map((job) => [job.payload.tag, job]));
  return { ...tables, ...lostCommits, records, lostAt, undone, runs, offers, byId, byTag };
}

/** Whether `later` ran although `earlier` had neither failed nor asked for another turn. */
function isRepeat(earlier, later) {
  const expected = { threw: later.attempt > earlier.attempt, released: true }[earlier.outcome];
  return !expected || later.at < earlier.endedAt;
}

export function repeatsOf({ runs }) {
  return runs
    .slice(1)
    .flatMap((later, at) => (isRepeat(runs[at], later) ? { earlier: runs[at], later } : []));
}

export const lossesOf = ({ errors }) => errors.filter(({ name }) => name === 'WorkerLostException');
