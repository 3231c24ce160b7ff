import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { type EarlierSearch, findEarlier, ORDER_MS } from '../../store/claim/leases.js';
import type { Store } from '../../store/store.js';

/**
 * Jobs under a mutex, which is a concurrency limit of 1, start in order. Example: worker A leases job 1, and worker B
 * leases job 2. If B reached the limit first, job 2 would start first. So B waits until job 1 is admitted or held.
 */
export class LookBack {
  private awaited: { id: number; since: number } | undefined;

  constructor(private readonly store: Store) {}

  /** Waits while another worker has leased an earlier job, and returns whether one is left for this worker to take. */
  async isEarlierReady(search: EarlierSearch): Promise<boolean> {
    for (; ; await sleep(1)) {
      const earlier = await this.store.read((session) => findEarlier(session, search));
      if (!earlier) return false;
      if (earlier.isLeased) continue;
      if (earlier.id !== this.awaited?.id) this.awaited = { id: earlier.id, since: performance.now() };
      // A ready job that no claim has got in that time is locked by an open transaction, and is no longer waited for.
      return performance.now() - this.awaited.since < ORDER_MS;
    }
  }
}
