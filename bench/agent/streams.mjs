// The tasks of the agents that emit and read streams. Only Queuety has them.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { median, percentile, range } from '../statistics.mjs';
import { now, until } from '../time.mjs';

const TICK_MS = 10;

let queuety;
let jobsSent = 0;
/** When each job's step began and when it was stored, since this process was last asked. */
const spans = [];

/** A tick that comes late is not made up for, so whatever holds up the event loop slows the job. */
async function emitTicks({ n, ticks, emits }, _step, context) {
  // The jobs start together, but those of a real app would not all tick in the same millisecond.
  await sleep(n % TICK_MS);
  const began = now();
  await context.step('emit', async () => {
    for (let tick = 1; tick <= ticks; tick++) {
      await sleep(TICK_MS);
      if (emits) context.emit({ n, tick, at: now() });
    }
  });
  spans.push({ n, began, ended: now() });
}

export async function startEmitter({ url, concurrency }, product) {
  await product.work(url, emitTicks, { concurrency });
}

export async function takeSpans({ count }) {
  await until('the jobs to emit', () => spans.length >= count, 50);
  return spans.splice(0);
}

export async function connectReader({ url }, product) {
  ({ queuety } = await product.operate(url));
}

/** Returns the time that each chunk took from `emit` to here. */
async function readStream(job, { n, ticks }) {
  const delays = [];
  await queuety.stream(job).forEach(({ seq, data }) => {
    const due = delays.push(now() - data.at);
    if (seq !== due || data.tick !== due || data.n !== n)
      throw new Error(
        `Job ${n} gave chunk ${data.tick} of job ${data.n} as seq ${seq}, when ${due} was due.`,
      );
  });
  assert.equal(delays.length, ticks, `Job ${n} emitted ${ticks} chunks, and ${delays.length} were read.`);
  return delays;
}

/** Dispatches the jobs. If they are read, it follows each stream to its end and returns the chunks' delays. */
export async function sendEmitting({ count, ticks, emits, isRead }) {
  const send = async () => {
    const payload = { n: jobsSent++, ticks, emits };
    const job = await queuety.dispatch('plain', payload);
    return isRead ? readStream(job, payload) : [];
  };
  const delays = (await Promise.all(range(count).map(send))).flat();
  return isRead ? { delay: median(delays), slowDelay: percentile(delays, 0.99) } : {};
}
