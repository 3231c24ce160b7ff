// The tasks of an agent that dispatches jobs.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { range } from '../statistics.mjs';
import { now, perSecond } from '../time.mjs';

const BATCH = 1000;
const STEADY_STEP_MS = 50;

let client;
let jobsSent = 0;
let padding;

const nextPayload = () => ({ n: jobsSent++, ...padding });

/** A Lehmer generator with a fixed seed, so that every product's jobs arrive at the same random times. */
function randomTimes(count, ms) {
  const modulus = 2 ** 31 - 1;
  let state = 20_240_229;
  return range(count)
    .map(() => ((state = (state * 48_271) % modulus) / modulus) * ms)
    .toSorted((a, b) => a - b);
}

export async function connect({ url, payloadBytes, ...settings }, product) {
  // Random text, so that no database gains by compressing the payload that is in clear.
  if (payloadBytes) padding = { text: randomBytes(payloadBytes / 2).toString('hex') };
  client = await product.connect(url, settings);
}

export async function sendOne({ payload }) {
  await client.add(payload);
}

/** Stores jobs in batches, and returns their numbers. */
export async function store({ count, kind, shard }) {
  const numbers = range(count, jobsSent);
  for (let left = count; left > 0; left -= BATCH)
    await client.addMany(range(Math.min(left, BATCH)).map(nextPayload), kind, shard);
  return numbers;
}

/**
 * Dispatches each job at its own time, whether or not the earlier calls have returned, as an app's requests do.
 * The jobs take turns at the given kinds. Returns each job's number and the time of its call.
 */
export async function sendAtRandom({ rate, ms, kinds = [undefined] }) {
  const [began, sent, calls] = [now(), [], []];
  for (const offset of randomTimes(Math.ceil((rate * ms) / 1000), ms)) {
    const pauseMs = began + offset - now();
    if (pauseMs > 0) await sleep(pauseMs);
    const payload = nextPayload();
    sent.push([payload.n, now()]);
    calls.push(client.add(payload, kinds[payload.n % kinds.length]));
  }
  await Promise.all([...calls, sleep(Math.max(0, began + ms - now()))]);
  return sent;
}

/** Stores a batch every 50 ms, or sooner to catch up. Returns how many jobs it has sent. */
export async function sendSteadily({ rate, ms, kind }) {
  const [began, before] = [now(), jobsSent];
  for (let offset = 0; offset < ms; offset += STEADY_STEP_MS) {
    await store({ count: (rate * STEADY_STEP_MS) / 1000, kind });
    await sleep(Math.max(0, began + offset + STEADY_STEP_MS - now()));
  }
  if (now() - began > ms + 1000) throw new Error(`The dispatcher could not keep up ${rate} jobs a second.`);
  return jobsSent - before;
}

export const countWaiting = (filter) => client.countWaiting(filter);

/** Each caller awaits one call after another for `ms`. Returns the jobs stored a second. */
export async function sendFlatOut({ ms, callers = 1, inBatches }) {
  const [began, before] = [now(), jobsSent];
  const call = async () => {
    while (now() < began + ms) await (inBatches ? store({ count: BATCH }) : client.add(nextPayload()));
  };
  await Promise.all(range(callers).map(call));
  return perSecond(jobsSent - before, now() - began);
}

export async function assertAllStored() {
  const waiting = await client.countWaiting();
  if (waiting !== jobsSent) throw new Error(`${jobsSent} jobs were sent, and ${waiting} are stored.`);
}
