import { setTimeout as sleep } from 'node:timers/promises';
import { FAILOVER, FAULTS } from './faults.mjs';
import { seeded } from './random.mjs';
import { countReady, readHeartbeats } from './tables.mjs';
import { suitedTo } from './workload.mjs';

const FAULT_GAP_MS = 1000;
const STEP_MS = 50;
/** Faults wait while this many jobs are overdue. Otherwise most jobs would run in the calm after the last one. */
const MOST_OVERDUE = 10_000;
const BACKLOG_FRESH_MS = 500;
const LONGEST_STANDSTILL_MS = 120_000;

/** On a server, the failover comes halfway. */
function* kindsFor(database, { faults, seed }) {
  const drawn = seeded(seed, 'faults').deal(suitedTo(database, FAULTS));
  for (let at = 0; ; at++)
    yield database.isServer && at === Math.floor(faults / 2) ? FAILOVER : drawn.next().value;
}

/** Causes faults, which overlap, and lets the workload through in step with them. */
export async function storm({ database, fleet, workload, trace, options, report }) {
  const { jobs, faults, seed } = options;
  const kinds = kindsFor(database, options);
  const server = { busyUntil: 0 };
  const underWay = new Set();
  const upcoming = [];
  let begun = 0;
  let serial = 0;
  let failure;

  /** One fault at a time for each target, and the one that has had the longest rest goes first. */
  function targetFor(kind) {
    const { on } = FAULTS[kind];
    const free = (on === 'server' ? [server] : fleet.ready(on)).filter(
      ({ busyUntil }) => busyUntil < Infinity,
    );
    return free.sort((a, b) => a.busyUntil - b.busyUntil)[0];
  }

  async function cause(kind) {
    const target = targetFor(kind);
    const from = Date.now();
    target.busyUntil = Infinity;
    begun++;
    const { effect } = FAULTS[kind];
    const pid = target.child?.pid ?? null;
    const random = seeded(seed, 'fault', ++serial);
    const [outcome, heartbeats] = await Promise.all([
      FAULTS[kind].cause({ database, fleet, target, random }),
      readHeartbeats(database),
    ]);
    target.busyUntil = Date.now();
    const heardAt = heartbeats?.findLast((heartbeat) => heartbeat.pid === pid)?.at;
    if (outcome === false) begun--;
    else trace('fault', { kind, effect, pid, from, heardAt, heldWriteLock: outcome?.heldWriteLock });
  }

  function causeNext() {
    // A fault whose targets are all busy lets the next few pass, but none is left out.
    while (upcoming.length < Math.min(3, faults - begun)) upcoming.push(kinds.next().value);
    const at = upcoming.findIndex(targetFor);
    if (at < 0) return false;
    const fault = cause(upcoming.splice(at, 1)[0])
      .catch((error) => (failure = error))
      .finally(() => underWay.delete(fault));
    underWay.add(fault);
    return true;
  }

  let lastFaultAt = Date.now();
  let movedAt = Date.now();
  let position;
  let backlog = 0;
  let countedAt = 0;
  while (begun < faults || underWay.size > 0 || workload.acknowledged < jobs) {
    if (failure) throw failure;
    const gaps = (Date.now() - lastFaultAt) / FAULT_GAP_MS;
    const due = Math.min(jobs, (jobs * (begun + Math.min(gaps, 1))) / (faults + 1));
    workload.allow(due);
    if (Date.now() - countedAt > BACKLOG_FRESH_MS)
      [backlog, countedAt] = [await countReady(database).catch(() => backlog), Date.now()];
    const keepsUp = due - workload.acknowledged + backlog <= MOST_OVERDUE;
    if (gaps >= 1 && begun < faults && keepsUp && causeNext()) lastFaultAt = Date.now();

    const now = `${workload.acknowledged} jobs acknowledged, ${backlog} ready, ${begun} faults begun`;
    if (now !== position) [position, movedAt] = [now, Date.now()];
    if (Date.now() - movedAt > LONGEST_STANDSTILL_MS) throw new Error(`The run stands still at ${position}.`);
    report(position);
    await sleep(STEP_MS);
  }
}
