// A producer process. It plays the scenarios that it is sent, and writes down what was acknowledged.
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { NestFactory } from '@nestjs/core';
import { DatabaseException, Queuety, QueuetyModule } from 'queuety';
import { DataSource } from 'typeorm';
import { seeded } from './random.mjs';
import { CHORES, SCENARIOS } from './scenarios.mjs';
import { MARKER } from './settings.mjs';
import { shardsOf } from './shards.mjs';
import { openTrace } from './trace.mjs';

const trace = openTrace(process.env.CHAOS_FOLDER);
const url = process.env.QUEUETY_DATABASE_URL;
const { underTest, options } = shardsOf(process.env);
const app = await NestFactory.createApplicationContext(
  { module: class ChaosProducer {}, imports: [QueuetyModule.forRoot({ ...options, maxAttempts: 5 })] },
  { abortOnError: false },
);
const queuety = app.get(Queuety).shard(underTest);
const [type] = url.split(':');
const dataSource =
  type !== 'sqlite' &&
  (await new DataSource({ type, url, extra: { allowPublicKeyRetrieval: true } }).initialize());
// pg's pool gives a new connection to TypeORM with no error listener. A server that crashes just then would end this process.
if (type === 'postgres') dataSource.driver.master.on('connect', (client) => client.on('error', () => {}));
/** What the loss of the app's own connection leads to, with no code: TypeORM ends the transaction. */
const LOST_CONNECTION =
  /^Connection terminated|already released|whose connection has closed|transaction that was given to inTransaction has ended/;
const PAUSE_AFTER_FAILURE_MS = 500;

async function play({ scenario, seed, serial }) {
  let jobs = 0;
  let offers = 0;

  /**
   * One dispatch, which must store all of its jobs or none. `send` gets their payloads, each with a tag of its
   * own, and gives what Queuety answered. `terms` tells the checks what to expect.
   */
  async function offer(plans, send, terms = {}) {
    const name = `${serial}.${offers++}`;
    const payloads = plans.map((plan, at) => ({ tag: `${name}.${at}`, ...plan, secret: MARKER }));
    trace('offer', { name, scenario, size: plans.length, ...terms });
    const answer = await send(payloads, (type) => trace(type, { name }));
    trace('acknowledged', { name, answer });
    // These may have stored nothing new.
    if (!terms.uniqueKey && !terms.debounceKey) jobs += plans.length;
    return { name, answer };
  }

  try {
    const { play: act } = SCENARIOS[scenario] ?? CHORES[scenario];
    await act({ queuety, dataSource, offer, trace, serial, random: seeded(seed, serial) });
  } catch (error) {
    // All of it, so that the check of the logs sees whatever an error carries.
    console.error(inspect(error, { depth: 10 }));
    const isFromDatabase =
      error instanceof DatabaseException ||
      error.driverError ||
      error.code ||
      LOST_CONNECTION.test(error.message);
    if (!isFromDatabase || error.fault === 'refused') trace('surprise', { scenario, error: String(error) });
    await sleep(PAUSE_AFTER_FAILURE_MS);
  }
  process.send({ jobs });
}

process.on('message', (order) => void play(order));
process.on('disconnect', () => process.exit());
process.send('ready');
