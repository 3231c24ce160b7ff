import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createConnection } from 'mysql2/promise';
import { afterAll, beforeEach, describe } from 'vitest';
import { connectToPostgres, createPostgresDatabase } from './postgres.js';
import { querySqlite } from './sqlite.js';

const SERVER_URLS = {
  mariadb: process.env.QUEUETY_TEST_MARIADB_URL,
  mysql: process.env.QUEUETY_TEST_MYSQL_URL,
  postgres: process.env.QUEUETY_TEST_POSTGRES_URL,
};

export interface TestDatabase {
  engine: string;
  /** Holds no jobs at the start of each test. */
  url: string;
  /** TypeORM's name for the server's kind. */
  type: 'mysql' | 'postgres';
  /** On PostgreSQL, the same database as the server's superuser. */
  adminUrl?: string;
  /** Behind a pooler in transaction mode, where workers hold no locks. */
  isPooled?: boolean;
  /** Runs SQL behind Queuety's back, to damage a row or to check that nothing is left over. */
  query(statement: string, values?: unknown[]): Promise<any[]>;
}

export const serverEngines = Object.keys(SERVER_URLS).filter((engine) => SERVER_URLS[engine]);

export const mysqlEngines = serverEngines.filter((engine) => engine !== 'postgres');

/** A connection that stays open, as a transaction needs. */
export async function connectTo(url: string) {
  if (url.startsWith('postgres')) return connectToPostgres(url);
  const connection = await createConnection({ uri: url, multipleStatements: true });
  await connection.query("SET SESSION sql_mode = ''");
  return {
    query: async (statement: string, values?: unknown[]) =>
      (await connection.query(statement, values))[0] as any[],
    end: () => connection.end(),
  };
}

export async function queryServer(url: string, statement: string, values?: unknown[]) {
  const connection = await connectTo(url);
  try {
    return await connection.query(statement, values);
  } finally {
    await connection.end();
  }
}

/** A database with no tables at all. */
export async function createDatabase(engine: string): Promise<any> {
  if (engine === 'sqlite') {
    const folder = mkdtempSync(join(tmpdir(), 'queuety-'));
    const url = `sqlite:${join(folder, 'jobs.sqlite')}`;
    return {
      engine,
      url,
      query: async (statement, values) => querySqlite(url, statement, values),
      drop: async () => rmSync(folder, { recursive: true, force: true }),
    };
  }
  const name = `queuety_test_${randomBytes(6).toString('hex')}`;
  const serverUrl = SERVER_URLS[engine];
  const { dropStatements, ...made } = await (
    engine === 'postgres' ? createPostgresDatabase : createMysqlDatabase
  )(serverUrl, name);
  const database: any = {
    ...made,
    engine,
    type: engine === 'postgres' ? 'postgres' : 'mysql',
    query: (statement, values) => queryServer(made.url, statement, values),
    async drop() {
      for (const statement of dropStatements) await queryServer(serverUrl, statement);
    },
  };
  return database;
}

async function createMysqlDatabase(serverUrl: string, name: string) {
  await queryServer(serverUrl, `CREATE DATABASE ${name}`);
  return {
    url: Object.assign(new URL(serverUrl), { pathname: name }).href,
    dropStatements: [`DROP DATABASE ${name}`],
  };
}

export async function tablesOf({ engine, query }: TestDatabase): Promise<string[]> {
  const statement = {
    sqlite: 'SELECT name FROM sqlite_master',
    postgres: 'SELECT tablename FROM pg_tables WHERE schemaname = ANY (current_schemas(false))',
  }[engine];
  return (await query(statement ?? 'SHOW TABLES')).map((row) => String(Object.values(row)[0]));
}

/** These say that the tables have been migrated. Without their rows, the next boot would migrate again. */
const SCHEMA_TABLES = ['queuety_control', 'queuety_migrations'];

/** Emptying a server's tables is much quicker than making them again. */
async function empty(database: TestDatabase) {
  const statements = (await tablesOf(database))
    .filter((table) => !SCHEMA_TABLES.includes(table))
    .map((table) => (table.startsWith('queuety_') ? `DELETE FROM ${table}` : `DROP TABLE ${table}`));
  if (statements.length > 0) await database.query(statements.join(';'));
}

function describeOn(engines: string[], title: string, define: (database: TestDatabase) => void) {
  if (engines.length === 0) describe.todo(`${title} (needs the URL of such a server)`);
  for (const engine of engines) {
    describe(`${title} on ${engine}`, () => {
      const database = { engine } as TestDatabase;
      let current: Awaited<ReturnType<typeof createDatabase>> | undefined;
      beforeEach(async () => {
        if (current && engine !== 'sqlite') return empty(current);
        await current?.drop();
        Object.assign(database, (current = await createDatabase(engine)));
      });
      afterAll(() => current?.drop());
      define(database);
    });
  }
}

/** The same tests on SQLite and on each server whose URL is set. */
export function onEveryEngine(title: string, define: (database: TestDatabase) => void) {
  describeOn(['sqlite', ...serverEngines], title, define);
}

export function onEveryServer(title: string, define: (database: TestDatabase) => void) {
  describeOn(serverEngines, title, define);
}

/** For what only MariaDB and MySQL have. */
export function onEveryMysql(title: string, define: (database: TestDatabase) => void) {
  describeOn(mysqlEngines, title, define);
}

export function onPostgres(title: string, define: (database: TestDatabase) => void) {
  describeOn(
    serverEngines.filter((engine) => engine === 'postgres'),
    title,
    define,
  );
}

/** For behaviour in which the database plays no part. */
export function onSqlite(title: string, define: (database: TestDatabase) => void) {
  describeOn(['sqlite'], title, define);
}
