import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasFault } from '../core/exceptions.js';

const PATIENCE_MS = 12_000;

/** Only for Queuety's own transactions: a deadlock in the caller's has undone the caller's work too. */
export async function repeatOnConflict<T>(work: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let round = 1; ; round++) {
    try {
      return await work();
    } catch (error) {
      if (!hasFault(error, 'conflict') || performance.now() > deadline) throw error;
      await sleep(Math.random() * Math.min(round * 5, 100));
    }
  }
}
