import { seeded } from './random.mjs';
import { SCENARIOS } from './scenarios.mjs';

const MOST_OPEN_ORDERS = 24;
/** Roughly what a scenario dispatches. It keeps the orders under way from overshooting the allowance. */
const JOBS_PER_ORDER = 20;

export const suitedTo = ({ isServer }, table) =>
  Object.fromEntries(Object.entries(table).filter(([, { needsServer }]) => isServer || !needsServer));

/** Hands seeded scenarios to the producers, until as many jobs have been acknowledged as are allowed. */
export class Workload {
  acknowledged = 0;
  #allowed = 0;
  #serial = 0;

  constructor(fleet, seed) {
    Object.assign(this, { fleet, seed });
    this.scenarios = seeded(seed, 'scenarios').deal(suitedTo(fleet.database, SCENARIOS));
    fleet.on('played', (producer, { jobs }) => {
      producer.ordersOpen--;
      this.acknowledged += jobs;
      this.allow(this.#allowed);
    });
  }

  get ordersOpen() {
    return this.fleet.ready('producer').reduce((sum, { ordersOpen }) => sum + ordersOpen, 0);
  }

  allow(jobs) {
    this.#allowed = jobs;
    while (this.acknowledged + this.ordersOpen * JOBS_PER_ORDER < jobs) {
      if (!(this.#leastBusy()?.ordersOpen < MOST_OPEN_ORDERS)) return;
      this.order(this.scenarios.next().value);
    }
  }

  order(scenario, producer = this.#leastBusy()) {
    producer.ordersOpen++;
    // An order to a producer that has just been killed goes with it.
    producer.child.send({ scenario, seed: this.seed, serial: ++this.#serial }, () => {});
  }

  #leastBusy() {
    return this.fleet.ready('producer').sort((a, b) => a.ordersOpen - b.ordersOpen)[0];
  }
}
