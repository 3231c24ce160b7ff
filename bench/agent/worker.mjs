// The tasks of an agent that runs jobs.
import { now, until } from '../time.mjs';
import { doJob } from './job.mjs';

let worker;
/** The number and the start time of each job that this process has run since it was last asked. */
let starts = [];

export async function startWorker({ url, job = {}, ...settings }, product) {
  const handle = ({ n }, step) => {
    starts.push([n, now()]);
    return doJob(n, job, step);
  };
  worker = await product.work(url, handle, settings);
}

export function takeStarts() {
  const taken = starts;
  starts = [];
  return taken;
}

/** Returns the time at which the last job's result was stored. The worker must have been started with `drains`. */
export async function untilDrained({ count }) {
  await until('the jobs to run', async () => starts.length >= count && (await worker.hasStoredAll()), 2);
  return now();
}
