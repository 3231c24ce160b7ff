import { MissingTableException, QueuetyException } from '../../core/exceptions.js';
import type { Dialect, Driver, Session } from '../driver.js';
import { raw, sql } from '../sql.js';
import { firstTables } from './001-first-tables.js';
import { additions } from './002-additions.js';
import { newCore } from './003-new-core.js';
import { SchemaChanges } from './schema-changes.js';

// The migrations table has a row for each schema version, and every release refuses to start if it finds a version that
// it does not know. So a migration writes its row first, and no older process starts on tables that are half changed.
//
// On PostgreSQL and SQLite a migration is one transaction. MySQL commits each change of a table by itself. There the
// table PROGRESS exists while a migration is under way and counts its statements, so that the next process can go on
// from the statement at which the last one was killed.

const MIGRATIONS = [firstTables, additions, newCore];
const PROGRESS = 'migration_progress';

/** The migrations up to this one only create what is missing. They are repeated whole, and write their row last. */
const LAST_REPEATABLE = 2;

export interface SchemaState {
  /** The latest migration that has finished, or zero. */
  version: number;
  /** How many statements of the next migration have run. */
  statementsDone: number;
}

export const NO_TABLES: SchemaState = { version: 0, statementsDone: 0 };

/** The statements that bring the tables from this state to the latest version. */
export function migrationStatements(dialect: Dialect, prefix: string, from: SchemaState): string[] {
  const change = new SchemaChanges(dialect, prefix);
  const all = MIGRATIONS.flatMap((migration, at) => {
    const version = at + 1;
    if (version <= from.version) return [];
    const statements = migration(dialect, prefix);
    const record = `INSERT INTO ${change.table('migrations')} (version) VALUES (${version})`;
    const recordOnce = `${record} ${dialect.onConflict(['version'], [])}`;
    if (version <= LAST_REPEATABLE) return [...statements, recordOnce];
    // The row's key stops a second transaction before it changes anything.
    if (dialect.canRollBackDdl) return [record, ...statements];
    const done = version === from.version + 1 ? from.statementsDone : 0;
    return withProgress(change, version, [recordOnce, ...statements], done);
  });
  return all.length > 0 ? dialect.migration(all) : [];
}

function withProgress(change: SchemaChanges, version: number, statements: string[], done: number): string[] {
  const progress = change.table(PROGRESS);
  const replace = change.dialect.onConflict(['version'], ['statements_done']);
  const count = (statementsDone: number): string =>
    `INSERT INTO ${progress} VALUES (${version}, ${statementsDone}) ${replace}`;
  return [
    ...change.createTable(PROGRESS, ['version int NOT NULL PRIMARY KEY', 'statements_done int NOT NULL']),
    ...statements.flatMap((statement, at) => (at < done ? [] : [count(at), statement])),
    change.dropTable(PROGRESS),
  ];
}

async function readState(session: Session, prefix: string, database: string): Promise<SchemaState> {
  const { dialect } = session;
  const has = async (table: string): Promise<boolean> =>
    (await session.all(dialect.findTable(prefix + table))).length > 0;
  const readLatest = async (table: string): Promise<SchemaState | undefined> => {
    if (!(await has(table))) return undefined;
    const name = raw(dialect.tableName(prefix + table));
    return (await session.all<SchemaState>(sql`SELECT * FROM ${name} ORDER BY version DESC LIMIT 1`))[0];
  };

  const recorded = (await readLatest('migrations'))?.version;
  if (recorded === undefined) return NO_TABLES;
  if (recorded > MIGRATIONS.length) {
    throw new QueuetyException(
      `The tables in ${database} need schema version ${recorded}, which is newer than this ` +
        `copy of Queuety knows (${MIGRATIONS.length}). Upgrade the queuety package.`,
    );
  }
  const progress = dialect.canRollBackDdl ? undefined : await readLatest(PROGRESS);
  if (progress) return { version: progress.version - 1, statementsDone: progress.statementsDone };
  // Release 0.2.0 recorded schema version 2 in a table of its own.
  return { version: recorded === 1 && (await has('versions')) ? 2 : recorded, statementsDone: 0 };
}

/** Throws if the tables need a later release than this one. */
export async function readSchemaState(driver: Driver, prefix: string): Promise<SchemaState> {
  const read = () => driver.session((session) => readState(session, prefix, driver.description));
  // Another process may finish its migration, and drop PROGRESS, just after that table was found.
  return read().catch((error: unknown) =>
    error instanceof MissingTableException ? read() : Promise.reject(error),
  );
}

export async function ensureSchema(driver: Driver, prefix: string, mayMigrate: boolean): Promise<void> {
  const { version } = await readSchemaState(driver, prefix);
  if (version < MIGRATIONS.length && !mayMigrate) {
    throw new QueuetyException(
      `Queuety's tables in ${driver.description} are ${version === 0 ? 'missing' : 'out of date'}. ` +
        'Run "queuety migrate", or start the app with migrate: true.' +
        (version === 0 ? " If the queue exists, check the database, the schema and the tables' prefix." : ''),
    );
  }
  await driver.adopt?.();
  if (version === MIGRATIONS.length) return;
  // Another process may migrate while this one waits for its turn, so the state is read again.
  await driver.changeSchema(async (session) =>
    migrationStatements(driver.dialect, prefix, await readState(session, prefix, driver.description)),
  );
}
