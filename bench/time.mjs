import { setTimeout as sleep } from 'node:timers/promises';

const PATIENCE_MS = 60_000;

/** Milliseconds on the system's monotonic clock, which all processes share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

export const perSecond = (count, ms) => (count / ms) * 1000;

export async function until(what, isSo, pauseMs) {
  const deadline = now() + PATIENCE_MS;
  while (!(await isSo())) {
    if (now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
    await sleep(pauseMs);
  }
}
