import { checkName } from '../core/checks.js';
import { type JobContract, nameIfContract } from '../core/job-contract.js';
import type { Duration } from '../core/duration.js';
import { setRate } from '../store/limits/controls.js';
import { msUntilRoom, readHoldingRates, readRates } from '../store/limits/rate-usage.js';
import type { Store } from '../store/store.js';
import { isKeyedWindow, rateDemands } from './demands.js';
import { checkRate, type Rate } from './rate-limit.js';

const nameOf = (handler: unknown): string => checkName(nameIfContract(handler), "The handler's name");

/** Rate limits by handler name that are kept in the database, and so reach every worker. */
export class RateLimiter {
  /** @internal */
  constructor(private readonly store: Store) {}

  async register(handler: string | JobContract, max: number, window: Duration): Promise<void> {
    await setRate(this.store, nameOf(handler), checkRate({ max, window }, 'register'));
  }

  async unregister(handler: string | JobContract): Promise<void> {
    await setRate(this.store, nameOf(handler), null);
  }

  async isLimited(handler: string | JobContract): Promise<boolean> {
    return (await this.timeUntilAvailable(handler)) > 0;
  }

  /** Seconds until one more run fits under the handler's rates, and under any that holds its jobs; 0 if it does now. */
  async timeUntilAvailable(handler: string | JobContract): Promise<number> {
    const name = nameOf(handler);
    const { registered, published } = await readRates<Rate>(this.store, name);
    const subject = { handler: name, payload: undefined, costUnits: 1 };
    const demands = [registered, published].flatMap((rate) => (rate ? rateDemands(rate, subject) : []));
    // A window for each key says nothing of the handler as a whole.
    const holding = (await readHoldingRates(this.store, name)).filter(
      ({ label }) => !isKeyedWindow(label, name),
    );
    const ownMs = await msUntilRoom(this.store, demands);
    return holding.reduce((longest, { waitMs }) => Math.max(longest, waitMs), ownMs) / 1000;
  }
}
