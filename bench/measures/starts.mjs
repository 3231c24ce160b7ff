import { until } from '../time.mjs';

/** Waits until the workers have started all these jobs, and checks that each ran once. Returns the times by job number. */
export async function collectStarts(workers, numbers) {
  const [expected, startedAt] = [new Set(numbers), new Map()];
  const haveAllStarted = async () => {
    for (const [n, at] of (await Promise.all(workers.map(({ ask }) => ask('takeStarts')))).flat()) {
      if (!expected.delete(n)) throw new Error(`Job ${n} ran more than once.`);
      startedAt.set(n, at);
    }
    return expected.size === 0;
  };
  await until('the jobs to start', haveAllStarted, 250);
  return startedAt;
}
