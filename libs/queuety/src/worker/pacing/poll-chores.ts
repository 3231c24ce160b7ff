import { performance } from 'node:perf_hooks';
import type { Poll } from '../../store/claim/poll.js';
import { takeArrivals } from '../../store/lifecycle/arrivals.js';
import { expireJobs, EXPIRIES_AT_ONCE } from '../../store/lifecycle/expire-jobs.js';
import type { Store } from '../../store/store.js';

/** Every job with a deadline leaves an entry, also one that has run. So they are dealt with some at a time. */
const EXPIRY_PAUSE_MS = 250;

/** The work that a poll finds beside jobs: wait lists to open, and deadlines that have passed. */
export class PollChores {
  private expiresAgainAt = 0;

  constructor(private readonly store: Store) {}

  hurry(): void {
    this.expiresAgainAt = 0;
  }

  /** Does one chunk of each, and returns whether there was any. */
  async attend({ arrivalId, nextExpiryAt, now }: Poll): Promise<boolean> {
    const arrivals = arrivalId === null ? 0 : await this.store.transact(takeArrivals);
    if ((nextExpiryAt ?? Infinity) > now || performance.now() < this.expiresAgainAt) return arrivals > 0;
    const expiries = await this.store.transact(expireJobs);
    if (expiries < EXPIRIES_AT_ONCE) this.expiresAgainAt = performance.now() + EXPIRY_PAUSE_MS;
    return arrivals + expiries > 0;
  }
}
