import { copyFileSync, rmSync } from 'node:fs';
import { NestFactory } from '@nestjs/core';
import { QueuetyModule, type QueuetyOptions } from 'queuety';
import { DataSource } from 'typeorm';
import { connectTo, createDatabase, serverEngines, tablesOf } from '../../support/engines.js';

export type ModelDatabase = Awaited<ReturnType<typeof openDatabase>>;

/** These tables say that the database has been migrated, so they keep their rows. */
export const SCHEMA_TABLES = ['control', 'migrations'];

async function migrate(options: QueuetyOptions) {
  const app = await NestFactory.createApplicationContext(
    { module: class Migration {}, imports: [QueuetyModule.forRoot(options)] },
    { logger: false, abortOnError: false },
  );
  await app.close();
}

/** The database under test, and the places where a seed may have a second shard. `empty` and `drop` take in all of them. */
export async function openDatabase(engine: string) {
  const own = await openQueue(engine);
  // With only one server, the other database is a file.
  const other = await openQueue(serverEngines.find((each) => each !== engine) ?? 'sqlite');
  // A role that owns one schema can make no other.
  const hasSchemas = engine !== 'sqlite' && !process.env.QUEUETY_TEST_POSTGRES_SCHEMA;
  const schema = hasSchemas ? `${new URL(own.url).pathname.slice(1)}_neighbour` : undefined;
  if (schema) await migrate({ database: own.url, shards: { neighbour: { schema } } });
  return {
    ...own,
    otherUrl: other.url,
    schema,
    async empty() {
      await Promise.all([
        own.empty(),
        other.empty(),
        schema && own.query(emptying(own.tables, `${schema}.`)),
      ]);
    },
    async drop() {
      if (schema && engine !== 'postgres') await own.query(`DROP DATABASE ${schema}`);
      await Promise.all([own.drop(), other.drop()]);
    },
  };
}

const emptying = (tables: string[], qualifier = '') =>
  tables
    .flatMap((name) => (SCHEMA_TABLES.includes(name) ? [] : `DELETE FROM ${qualifier}queuety_${name}`))
    .join(';');

/** A database that is migrated once, and emptied for each seed. */
async function openQueue(engine: string) {
  const database = await createDatabase(engine);
  await migrate({ database: database.url });
  // SQLite lists indexes too, which are named like `queuety_jobs_by_state`.
  const names = (await tablesOf(database)).filter((name) => !name.includes('_by_'));
  const tables = names.flatMap((name) => /^queuety_(\w+)$/.exec(name)?.[1] ?? []);
  const parts = await (engine === 'sqlite' ? onFile(database) : onServer(database, tables));
  return { engine, url: database.url as string, tables, ...parts };
}

function onFile({ url, query, drop }) {
  const file = url.slice('sqlite:'.length);
  copyFileSync(file, `${file}.empty`);
  return {
    query,
    dataSource: undefined,
    async empty() {
      for (const ending of ['', '-wal', '-shm']) rmSync(file + ending, { force: true });
      copyFileSync(`${file}.empty`, file);
    },
    drop,
  };
}

async function onServer({ url, type, drop }, tables: string[]) {
  const connection = await connectTo(url);
  await connection.query('CREATE TABLE ledger (entry varchar(100))');
  // The app's own pool, for its transactions.
  const dataSource = await new DataSource({ type, url, poolSize: 20 }).initialize();
  return {
    query: connection.query,
    dataSource,
    empty: () => connection.query(`${emptying(tables)};DELETE FROM ledger`),
    async drop() {
      await Promise.all([connection.end(), dataSource.destroy()]);
      await drop();
    },
  };
}
