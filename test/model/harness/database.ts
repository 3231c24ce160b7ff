import { copyFileSync, rmSync } from 'node:fs';
import { NestFactory } from '@nestjs/core';
import { QueuetyModule } from 'queuety';
import { DataSource } from 'typeorm';
import { connectTo, createDatabase, tablesOf } from '../../support/engines.js';

export type ModelDatabase = Awaited<ReturnType<typeof openDatabase>>;

/** These tables say that the database has been migrated, so they keep their rows. */
export const SCHEMA_TABLES = ['control', 'migrations'];

/** A database that is migrated once, and emptied for each seed. */
export async function openDatabase(engine: string) {
  const database = await createDatabase(engine);
  const app = await NestFactory.createApplicationContext(
    { module: class Migration {}, imports: [QueuetyModule.forRoot({ database: database.url })] },
    { logger: false, abortOnError: false },
  );
  await app.close();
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
  const emptied = tables.filter((name) => !SCHEMA_TABLES.includes(name)).map((name) => `queuety_${name}`);
  return {
    query: connection.query,
    dataSource,
    empty: () => connection.query([...emptied, 'ledger'].map((name) => `DELETE FROM ${name}`).join(';')),
    async drop() {
      await Promise.all([connection.end(), dataSource.destroy()]);
      await drop();
    },
  };
}
