// The work that every product's jobs do. A job's payload is `{ n }`, where n is the job's number.
import { setTimeout as sleep } from 'node:timers/promises';

/** How many jobs a bulk handler is given at a time. */
export const BULK_SIZE = 500;

const GOLDEN_RATIO = 0.618_033_988_75;

/** Spreads the jobs' lengths evenly from `least` to `most` milliseconds, the same way in every run. */
export const lengthOf = (n, [least, most]) => Math.round(least + (most - least) * ((n * GOLDEN_RATIO) % 1));

/** Counts processor time and not the clock, so that two jobs on one core take twice as long. */
function compute(ms) {
  const began = process.threadCpuUsage();
  for (let used = 0; used < ms * 1000;) {
    const { user, system } = process.threadCpuUsage(began);
    used = user + system;
  }
}

async function takeSteps(count, step, options) {
  for (let at = 0; at < count; at++) await step(`step ${at}`, async () => at, options);
}

/** `step` is the product's way to run a durable step. A job with none of these settings is empty. */
export function doJob(n, { waitsMs, computesMs, steps, hasUndo }, step) {
  if (waitsMs) return sleep(lengthOf(n, waitsMs));
  if (computesMs) return compute(computesMs);
  if (steps) return takeSteps(steps, step, hasUndo ? { undo: () => {} } : undefined);
}
