import { onTestFinished } from 'vitest';
import { createDatabase, queryServer } from '../support/engines.js';

/** The tests' role owns one schema, and can make no other. */
export const lacksSchemas = (engine: string) =>
  engine === 'sqlite' || (engine === 'postgres' && Boolean(process.env.QUEUETY_TEST_POSTGRES_SCHEMA));

export async function newDatabase(engine: string) {
  const database = await createDatabase(engine);
  onTestFinished(database.drop);
  return database;
}

/** A `shards` option. Each shard has a schema beside the database's own queue where it can, and otherwise a database. */
export async function shardsBeside(database, ...names: string[]) {
  const shards: Record<string, { schema?: string; database?: string }> = {};
  for (const name of names) {
    if (lacksSchemas(database.engine)) {
      shards[name] = { database: (await newDatabase(database.engine)).url };
      continue;
    }
    const schema = `${new URL(database.url).pathname.slice(1)}_${name}`;
    shards[name] = { schema };
    const drop =
      database.engine === 'postgres' ? `SCHEMA IF EXISTS ${schema} CASCADE` : `DATABASE IF EXISTS ${schema}`;
    onTestFinished(async () => void (await queryServer(database.url, `DROP ${drop}`)));
  }
  return shards;
}

export const jobsOf = (handler: string, count: number, payload?: unknown) =>
  Array.from({ length: count }, () => ({ handler, payload }));
