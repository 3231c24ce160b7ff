import { expect, test } from 'vitest';
import { waitListOf } from '../../libs/queuety/src/store/limits/candidates.js';
import { decide } from '../../libs/queuety/src/store/limits/decide.js';
import { unusedRow } from '../../libs/queuety/src/store/limits/limit.js';

const NOW = 1_000_000;
const roomWith = ({ freeSlots = 10, ahead = 0, ...rest } = {}) => ({
  pools: new Map([['*', { freeSlots, ahead }]]),
  costUnits: Infinity,
  isIdle: false,
  ...rest,
});

const group = (limitKey, max) => ({
  limitKey,
  max,
  units: 1,
  charge: 'running',
  kind: 'concurrency',
  label: limitKey,
});
const budget = (units) => ({ ...group('budget', 4), units, kind: 'budget', isShared: true });
const rate = {
  ...group('rate', 2),
  charge: 'every-start',
  kind: 'rate-limit',
  windowMs: 1000,
  isShared: true,
};

function job(id, demands, more = {}) {
  const place = { id, rank: 2, queue: 'default', handler: 'work' };
  return { ...place, waitList: null, demands, costUnits: 1, mayWait: true, ...more };
}

const held = (id, demands, more = {}) =>
  job(id, demands, { waitList: waitListOf(job(id, demands, more)), ...more });

/** The wait list of these jobs, standing at the last of their limits. */
function list(jobs, turn = 1) {
  const [{ id, rank, queue, handler, waitList, demands }] = jobs;
  const { limitKey, kind, units, max } = demands.at(-1);
  const row = {
    digest: waitList,
    queue,
    handler,
    limitKey,
    kind,
    units,
    ceiling: max,
    headId: id,
    headRank: rank,
    turn,
  };
  return { row, front: jobs, firstId: id, reservations: [] };
}

const heavy = held(1, [budget(4)], { handler: 'heavy' });
const ofTenant = (tenant, ids) => ids.map((id) => held(id, [group(tenant, 9), rate]));
const [first, second] = [ofTenant('a', [1, 2, 3]), ofTenant('b', [8, 9])];

test.for([
  {
    rule: 'jobs start while there is room',
    jobs: [1, 2, 3].map((id) => job(id, [group('g', 2)])),
    starts: [1, 2],
    waits: [3],
  },
  { rule: 'running jobs use room', use: { g: { used: 2 } }, jobs: [job(1, [group('g', 2)])], waits: [1] },
  {
    rule: 'a full limit stops no other',
    use: { g: { used: 1 } },
    jobs: [job(1, [group('g', 1)]), job(2, [group('h', 1)]), job(3, [])],
    starts: [2, 3],
    waits: [1],
  },
  {
    rule: 'every limit must have room',
    use: { h: { used: 1 } },
    jobs: [job(1, [group('g', 1), group('h', 1)])],
    waits: [1],
  },
  {
    rule: 'priority comes before age',
    jobs: [job(1, [group('g', 1)]), job(2, [group('g', 1)], { rank: 0 })],
    starts: [2],
    waits: [1],
  },
  {
    rule: 'starts inside the window use room',
    use: { rate: { spent: `[[${NOW + 400},2]]` } },
    jobs: [job(1, [rate])],
    waits: [1],
    wakesAt: NOW + 400,
  },
  {
    rule: 'starts before the window use none',
    use: { rate: { spent: `[[${NOW},2]]` } },
    jobs: [job(1, [rate])],
    starts: [1],
  },
  {
    rule: 'a clock that went back costs one window',
    use: { rate: { spent: `[[${NOW + 3_600_000},2]]` } },
    jobs: [job(1, [rate])],
    waits: [1],
    wakesAt: NOW + 1001,
  },
  {
    rule: 'a waiting head keeps its room',
    use: { budget: { used: 3 } },
    lists: [list([heavy])],
    jobs: [job(2, [budget(1)])],
    waits: [2],
  },
  {
    rule: 'but not from a higher priority',
    use: { budget: { used: 3 } },
    lists: [list([heavy])],
    jobs: [job(2, [budget(1)], { rank: 0 })],
    starts: [2],
  },
  {
    rule: 'nor when no worker would run it',
    use: { budget: { used: 3 } },
    lists: [list([heavy])],
    unserved: 'heavy',
    jobs: [job(2, [budget(1)])],
    starts: [2],
  },
  {
    rule: 'wait lists take turns',
    lists: [list(first, 2), list(second, 1)],
    jobs: [...first, ...second],
    starts: [8, 1],
  },
  {
    rule: 'a job without a slot stays as it was',
    capacity: { freeSlots: 1 },
    jobs: [job(1, []), job(2, [])],
    starts: [1],
  },
  {
    rule: 'only a job that may wait is claimed ahead',
    capacity: { freeSlots: 0, ahead: 5 },
    jobs: [job(1, []), job(2, [], { mayWait: false }), job(3, [])],
    starts: [1],
  },
  {
    rule: 'an idle worker takes one job of any cost',
    capacity: { costUnits: 2, isIdle: true },
    jobs: [job(1, [], { costUnits: 9 }), job(2, [])],
    starts: [1],
  },
])('$rule', ({ jobs, use = {}, lists = [], capacity, unserved, starts = [], waits = [], wakesAt }) => {
  const digests = new Set(jobs.flatMap(({ demands }) => demands.map(({ limitKey }) => limitKey)));
  const stored = structuredClone({
    limits: [...digests].map((digest) => ({ ...unusedRow(digest), ...use[digest] })),
    lists,
  });
  const before = structuredClone(stored);
  const snapshot = {
    ...stored,
    now: NOW,
    partlyRead: new Set(),
    isCrowded: false,
    hasLiveWorker: ({ handler }) => handler !== unserved,
  };

  const decision = decide(snapshot, jobs, roomWith(capacity), { queues: ['default'], isStrict: true });

  expect(decision.admitted.map(({ candidate }) => candidate.id)).toEqual(starts);
  expect(decision.held.map(({ candidate }) => candidate.id)).toEqual(waits);
  if (wakesAt) expect(decision.nextWakeAt).toBe(wakesAt);
  expect(stored).toEqual(before);
});
