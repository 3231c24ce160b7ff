// The tasks of an agent that waits for jobs which no worker runs. Only Queuety has them.
import assert from 'node:assert/strict';
import { range } from '../statistics.mjs';
import { until } from '../time.mjs';

const WAITS = {
  result: (queuety, job) => queuety.result(job, { timeout: '1h' }),
  stream: (queuety, job) => queuety.stream(job).forEach(() => {}),
};

let queuety;
let waiting = 0;

export async function startWaiting({ url, kind, count }, product) {
  ({ queuety } = await product.operate(url));
  const jobs = await Promise.all(range(count).map((n) => queuety.dispatch('plain', { n })));
  const end = () => waiting--;
  waiting = count;
  for (const job of jobs) WAITS[kind](queuety, job).then(end, end);
}

/** A process that has stopped waiting costs nothing, so each wait must have lasted, and must notice its job's end. */
export async function endWaiting({ count }) {
  assert.equal(waiting, count, `${count - waiting} of ${count} waits ended before their jobs did.`);
  await queuety.cancelAll({ handler: 'plain' });
  await until('the waits to end', () => waiting === 0, 10);
}
