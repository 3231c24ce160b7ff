import { setTimeout as sleep } from 'node:timers/promises';
import { processorMs, residentMiB } from '../lab/proc.mjs';
import { median, percentile, range } from '../statistics.mjs';
import { now } from '../time.mjs';
import { collectStarts } from './starts.mjs';

export const WORKERS = 8;
export const WORKER_SETTINGS = { concurrency: 10, job: { waitsMs: [20, 20] } };

/** Long enough for the chores that a worker does once, soon after it starts. */
export const SETTLE_MS = 2500;
const WARM_UP = { rate: 200, ms: 2500 };
/** Jobs arrive at the new rate for this long before anything is counted. */
const LEAD_MS = 500;

/** An ordinary app: eight worker processes, and one process that dispatches. */
export class Fleet {
  static async start(lab, kinds) {
    const [dispatcher, ...workers] = range(1 + WORKERS).map(() => lab.agent());
    const database = await lab.database();
    await dispatcher.ask('connect', { url: database.url, kinds });
    await Promise.all(
      workers.map(({ ask }) => ask('startWorker', { url: database.url, kinds, ...WORKER_SETTINGS })),
    );
    return Object.assign(new Fleet(), { lab, database, dispatcher, workers, kinds });
  }

  async watchIdle(ms) {
    await sleep(this.lab.scaled(SETTLE_MS));
    return this.#costOf(() => sleep(this.lab.scaled(ms)));
  }

  async warmUp() {
    await this.#waitsOf(await this.#send({ ...WARM_UP, kinds: this.kinds }));
  }

  async watchJobs({ rate, ms, kinds }) {
    const lead = await this.#send({ rate, ms: LEAD_MS, kinds });
    const { outcome: sent, ...cost } = await this.#costOf(() => this.#send({ rate, ms, kinds }));
    const waits = (await this.#waitsOf([...lead, ...sent])).slice(lead.length);
    return { ...cost, wait: median(waits), slowWait: percentile(waits, 0.99) };
  }

  largestWorkerMiB() {
    return Math.max(...this.workers.map(({ pid }) => residentMiB(pid)));
  }

  #send({ ms, ...stream }) {
    return this.dispatcher.ask('sendAtRandom', { ...stream, ms: this.lab.scaled(ms) });
  }

  async #waitsOf(sent) {
    const numbers = sent.map(([n]) => n);
    const startedAt = await collectStarts(this.workers, numbers);
    return sent.map(([n, sentAt]) => startedAt.get(n) - sentAt);
  }

  /** The processor time that the server and the workers use during `work`, in percent of one core. */
  async #costOf(work) {
    const read = () => ({
      server: processorMs(this.database.serverPids),
      workers: processorMs(this.workers.map(({ pid }) => pid)),
      at: now(),
    });
    const [before, outcome, after] = [read(), await work(), read()];
    const percent = (who) => (100 * (after[who] - before[who])) / (after.at - before.at);
    return { server: percent('server'), workers: percent('workers'), outcome };
  }
}
