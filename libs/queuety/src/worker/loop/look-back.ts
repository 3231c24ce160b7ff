import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { type EarlierSearch, findEarlier, ORDER_MS } from '../../store/claim/leases.js';
import type { Store } from '../../store/store.js';

/** Jobs under a mutex start in order, so an earlier one must get its limits first, whichever worker has picked it up. */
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
      // One that no claim has got by then is locked by somebody's open transaction.
      return performance.now() - this.awaited.since < ORDER_MS;
    }
  }
}
