import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { Queuety, QueuetyModule } from 'queuety';
import { startProxy } from '../support/proxy.mjs';
import { serverFor } from './database.mjs';
import { NEIGHBOUR_SCHEMA, shardsOf } from './shards.mjs';

const JOB_GAP_MS = 20;
const CRASH_GAP_MS = 20_000;
const OUTAGE_MS = 3000;
const PATIENCE_MS = 120_000;

/** Feeds the second shard while the faults last. `shards.mjs` has the layouts. */
export class Neighbour {
  #isFeeding = true;
  #acknowledged = [];

  constructor(options, database, folder, trace) {
    Object.assign(this, { options, database, trace });
    if (options.shards === 'servers') this.server = serverFor({ ...options, port: 0 }, folder, 3);
  }

  /** What the other processes need, to find their shards. */
  get env() {
    return { CHAOS_SHARDS: this.options.shards, CHAOS_OTHER_URL: this.server?.urlOf(this.server.port) };
  }

  async create() {
    if (this.server) await this.server.create();
    else if (this.options.engine !== 'postgres')
      await this.database.query(`GRANT ALL ON ${NEIGHBOUR_SCHEMA}.* TO chaos@'127.0.0.1'`);
  }

  async start() {
    this.proxy = await startProxy(() => this.database.port);
    const { neighbour, options } = shardsOf({
      ...this.env,
      QUEUETY_DATABASE_URL: this.database.urlThrough(this.proxy),
    });
    this.app = await NestFactory.createApplicationContext(
      { module: class ChaosNeighbour {}, imports: [QueuetyModule.forRoot(options)] },
      { abortOnError: false, logger: false },
    );
    this.queuety = this.app.get(Queuety).shard(neighbour);
    this.running = Promise.all([this.#feed(), this.server && this.#crashNowAndThen()]);
  }

  /** Stops feeding, waits for the jobs, and returns how they have ended. */
  async finish() {
    const fedUntil = Date.now();
    this.#isFeeding = false;
    await this.running;
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(200)) {
      const { pending, processing } = await this.queuety.stats().catch(() => ({ pending: 1 }));
      if (pending + processing === 0) break;
    }
    const jobs = await Promise.all(this.#acknowledged.map((id) => this.queuety.find(id)));
    await this.app.close();
    await this.proxy.close();
    return { jobs, fedUntil, hasOwnServer: Boolean(this.server) };
  }

  async stop() {
    await this.server?.stop();
  }

  async #feed() {
    while (this.#isFeeding) {
      const id = await this.queuety
        .dispatch('neighbour')
        .maxAttempts(50)
        .catch(() => undefined);
      if (id) this.#acknowledged.push(id);
      await sleep(JOB_GAP_MS);
    }
  }

  async #crashNowAndThen() {
    for (let due = Date.now() + CRASH_GAP_MS / 2; this.#isFeeding; await sleep(200)) {
      if (Date.now() < due) continue;
      const from = Date.now();
      await this.server.crash();
      await sleep(OUTAGE_MS);
      await this.server.start();
      this.trace('neighbour-outage', { from });
      due = Date.now() + CRASH_GAP_MS;
    }
  }
}
