import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { Test } from '@nestjs/testing';
import * as current from 'queuety';
import { expect, onTestFinished } from 'vitest';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { State } from '../../libs/queuety/src/store/schema/job-state.js';
import { boot, eventually, handler } from '../support/app.js';
import { connectTo, createDatabase, mysqlEngines, serverEngines } from '../support/engines.js';
import { openSqlite } from '../support/sqlite.js';
import { addedProviders } from './shop-additions.mjs';
import { shopProviders } from './shop.mjs';

export const allEngines = ['sqlite', ...serverEngines];

/** Each release with each engine that it had. */
export const FIXTURES = [
  ...['sqlite', ...mysqlEngines].map((engine) => ['0.1.0', engine]),
  ...allEngines.map((engine) => ['0.2.0', engine]),
];

export async function emptyDatabase(engine: string) {
  const database = await createDatabase(engine);
  onTestFinished(database.drop);
  return database;
}

async function connect({ engine, url }) {
  if (engine !== 'sqlite') return connectTo(url);
  const file = openSqlite(url);
  return {
    query: async (statement: string, values = []) => file.prepare(statement).run(...values),
    end: async () => file.close(),
  };
}

/** A database as the release left it. The files in `writer` say what it holds. `edit` may change its rows first. */
export async function loadFixture(version: string, engine: string, edit = (_rows) => {}) {
  const path = new URL(`fixtures/${version}-${engine}.json.gz`, import.meta.url);
  const { statements, ...fixture } = JSON.parse(String(gunzipSync(readFileSync(path))));
  edit(fixture.rows);
  const database = await emptyDatabase(engine);
  const connection = await connect(database);
  const quote = engine === 'postgres' ? '"' : '`';
  // One commit is quicker than hundreds. MySQL commits at each CREATE all the same.
  await connection.query('BEGIN');
  for (const statement of statements) await connection.query(statement);
  for (const [table, rows] of Object.entries<object[]>(fixture.rows)) {
    if (rows.length === 0) continue;
    const columns = Object.keys(rows[0]).map((name) => quote + name + quote);
    const marks = rows.map(() => `(${columns.map(() => '?')})`);
    await connection.query(`INSERT INTO ${table} (${columns}) VALUES ${marks}`, rows.flatMap(Object.values));
  }
  await connection.query('COMMIT');
  await connection.end();
  return { ...database, ...fixture };
}

/** A store that has not migrated its database. */
export async function unopenedStore({ url }) {
  const module = await Test.createTestingModule({
    imports: [current.QueuetyModule.forRoot({ database: url })],
  }).compile();
  onTestFinished(() => module.close());
  return module.get(ENGINE).shard().store;
}

/** Boots the current code on a fixture, a minute after its worker was killed. All work now gives `'after'`. */
export async function openFixture(database, { hasHandlers = true } = {}) {
  const ran: unknown[] = [];
  const note = ({ name, payload }) => (ran.push(name === 'catch' ? `catch of ${payload}` : payload), 'after');
  const providers = [
    ...shopProviders(current, note),
    ...addedProviders(current, note),
    handler('unpublished', (_, job) => note(job), { queue: 'own' }),
  ];
  const booted = await boot(database, { providers: hasHandlers ? providers : [] });
  booted.app.get(ENGINE).clock.advance(database.writtenAt - Date.now() + 60_000);
  const { queuety } = booted;
  const jobs = async () => (await queuety.list({ limit: 1000 })).items.toReversed();

  /** Finds a job by its payload, or by its payload's label. */
  async function job(payload) {
    const { id } = (await jobs()).find((each) => (each.payload?.label ?? each.payload) === payload);
    return queuety.find(id);
  }

  /** Returns the jobs and steps that ran, in their order. */
  async function flush(queues: string[], concurrency?: number) {
    await queuety.flush({ queues, concurrency });
    return ran.splice(0);
  }

  /** Takes back the killed worker's jobs. The clock runs fast meanwhile, as a worker gets 8 seconds to reconnect. */
  async function recover() {
    const hurry = setInterval(() => booted.advance('1s'), 50);
    const killed = database.rows.queuety_jobs.filter(({ state }) => state === State.Processing);
    // A server that has only just started gives its workers 30 seconds.
    await eventually(async () => expect(await queuety.recover()).toBe(killed.length)).finally(() =>
      clearInterval(hurry),
    );
  }

  return { ...booted, database, jobs, job, flush, recover };
}
