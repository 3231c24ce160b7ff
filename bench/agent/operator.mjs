// The tasks of an agent that looks at and steers a queue with a long history. Only Queuety has them.
import assert from 'node:assert/strict';
import { RARE_EVERY } from '../lab/history.mjs';
import { JOBS_PER_USER, keyOf, LOOKUPS, TENANT_TAG, userTagOf } from '../lab/history-labels.mjs';
import { median, range } from '../statistics.mjs';
import { now } from '../time.mjs';

const REPEATS = 5;

const lengthOf = async (page) => (await page).items.length;
const all = (...calls) => Promise.all(calls);

/** Each gets the `Queuety`, a function that reads one view of the dashboard, and the number of jobs. */
const CALLS = {
  'stats()': async (queuety, _view, count) =>
    assert.equal(
      Object.values(await queuety.stats()).reduce((sum, jobs) => sum + jobs),
      count,
    ),
  'queues()': async (queuety) => assert.equal((await queuety.queues()).length, 4),
  'count of a handler': async (queuety, _view, count) =>
    assert.equal(await queuety.count({ handler: 'rare' }), Math.floor(count / RARE_EVERY)),
  'find and result': (queuety) => all(queuety.find(12), queuety.result(12)),
  'list pending': async (queuety) => assert(await lengthOf(queuety.list({ status: 'pending' }))),
  'list buried': async (queuety) => assert(await lengthOf(queuety.list({ status: 'buried' }))),
  'list a rare handler': (queuety) => queuety.list({ handler: 'rare' }),
  'list a queue, far back': async (queuety, _view, count) =>
    assert.equal(await lengthOf(queuety.list({ queue: 'queue-8', cursor: `${count >> 1}` })), 50),
  'cancelAll, no match': (queuety) => queuety.cancelAll({ handler: 'none' }),
  'retryBuried, no match': (queuety) => queuety.retryBuried({ handler: 'none' }),
  'purge, no match': (queuety) => queuety.purge({ handler: 'none', olderThan: 0 }),
  'status, and the overview page': (_queuety, view) =>
    all(view('overview'), view('workers'), view('activity')),
  'the jobs page': (_queuety, view) => all(view('jobs'), view('count')),
  'the buried page': (_queuety, view) => view('buried'),
  'all other pages together': (_queuety, view) =>
    all(view('job?id=12'), ...['limits', 'numbers', 'keys', 'schedules', 'batches'].map(view)),
};

export const CALL_NAMES = Object.keys(CALLS);

/** Returns each call's median time. */
async function medianTimes(calls, repeats, make) {
  const times = {};
  for (const [name, call] of Object.entries(calls)) {
    const samples = [];
    for (const at of range(repeats)) {
      const began = now();
      await make(call, at);
      samples.push(now() - began);
    }
    times[name] = median(samples);
  }
  return times;
}

export async function timeCalls({ url, count }, product) {
  const { queuety, view } = await product.operate(url);
  return medianTimes(CALLS, REPEATS, (call) => call(queuety, view, count));
}

/** Each gets the `Queuety`, the number of jobs, and a number that differs each time, so that no rows are read twice. */
const LOOKUP_CALLS = {
  'find by key': async (queuety, _count, at) => assert(await queuety.find(keyOf(at))),
  "list a user's 20 jobs": async (queuety, _count, at) =>
    assert.equal(await lengthOf(queuety.list({ tag: userTagOf(at) })), JOBS_PER_USER),
  "list 50 of a tenant's million jobs": async (queuety, count, at) =>
    assert.equal(
      await lengthOf(
        queuety.list({ tag: TENANT_TAG, cursor: `${Math.ceil((count * (at + 2)) / (LOOKUPS + 1))}` }),
      ),
      50,
    ),
};

export const LOOKUP_NAMES = Object.keys(LOOKUP_CALLS);

export async function timeLookups({ url, count }, product) {
  const { queuety } = await product.operate(url);
  return medianTimes(LOOKUP_CALLS, LOOKUPS, (call, at) => call(queuety, count, at));
}

export async function timePurge({ url, olderThanMs }, product) {
  const { queuety } = await product.operate(url);
  const began = now();
  const purged = await queuety.purge({ olderThan: `${Math.round(olderThanMs)}ms` });
  return { purged, ms: now() - began };
}
