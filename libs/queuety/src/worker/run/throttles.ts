import { type Demand, isMetered } from '../../core/demand.js';
import { throttleDemand } from '../../limits/demands.js';
import { storeThrottles, type Throttle } from '../../store/limits/throttles.js';
import type { Store } from '../../store/store.js';
import type { PlannedJob } from '../call/job-plan.js';

/** The throttles that this worker's jobs have asked for, until they are stored. Meanwhile it starts no job that they cover. */
export class Throttles {
  private readonly unsent: Throttle[] = [];

  constructor(private readonly database: Store) {}

  get isEmpty(): boolean {
    return this.unsent.length === 0;
  }

  covers({ job, plan }: PlannedJob): boolean {
    return this.unsent.some(
      ({ handler, demands }) =>
        handler === job.handler ||
        demands.some((closed) => plan.demands.some(({ limitKey }) => limitKey === closed.limitKey)),
    );
  }

  add(handler: string, demands: readonly Demand[], delayMs: number): void {
    const rates = demands.filter(isMetered);
    this.unsent.push(
      rates.length > 0
        ? { demands: rates, handler: undefined, delayMs }
        : { demands: [throttleDemand(handler)], handler, delayMs },
    );
  }

  async store(): Promise<void> {
    const throttles = [...this.unsent];
    if (throttles.length > 0) await storeThrottles(this.database, throttles);
    this.unsent.splice(0, throttles.length);
  }
}
