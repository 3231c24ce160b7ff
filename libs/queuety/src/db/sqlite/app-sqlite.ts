import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { types } from 'node:util';
import { DataSource } from 'typeorm';
import type { OpenSqlite, SqliteConnection, SqliteParameter } from './sqlite-connection.js';

/** The part of better-sqlite3's API that Queuety uses. */
type BetterSqlite = new (
  file: string,
  options: { timeout: number },
) => Pick<SqliteConnection, 'inTransaction' | 'exec' | 'close'> & {
  prepare(text: string): {
    raw(): { all(parameters: SqliteParameter[]): unknown[][] };
    columns(): { name: string }[];
    run(parameters: SqliteParameter[]): ReturnType<SqliteConnection['write']>;
  };
};

const realPath = (file: string): string => (existsSync(file) ? realpathSync(file) : resolve(file));

/**
 * Returns the SQLite library of the app's own TypeORM DataSource on `file`, if one of `appObjects` is such a DataSource.
 *
 * Queuety must then open the file with that library too. POSIX file locks belong to the whole process, so two copies
 * of SQLite in one process do not see each other's locks: both would write at once, and corrupt the file.
 */
export function appSqliteFor(file: string, appObjects: readonly unknown[]): OpenSqlite | undefined {
  const dataSource = appObjects
    // A proxy provider, such as those of nestjs-cls, may throw when it is inspected outside a request.
    .filter((object): object is DataSource => !types.isProxy(object) && object instanceof DataSource)
    .find(
      ({ options }) => options?.type === 'better-sqlite3' && realPath(options.database) === realPath(file),
    );
  if (!dataSource) return undefined;

  const { sqlite: Database } = dataSource.driver as unknown as { sqlite: BetterSqlite };
  return (path) => {
    const database = new Database(path, { timeout: 0 });
    return {
      get inTransaction() {
        return database.inTransaction;
      },
      exec: (statements) => void database.exec(statements),
      read(text, parameters) {
        const statement = database.prepare(text);
        return { rows: statement.raw().all(parameters), columns: statement.columns() };
      },
      write(text, parameters) {
        if (database.inTransaction) return database.prepare(text).run(parameters);
        // The lock is taken first because libsql, a common stand-in for better-sqlite3, leaves a prepared statement
        // open when it meets a lock. Nothing would then commit until that statement was garbage-collected.
        database.exec('BEGIN IMMEDIATE');
        try {
          const result = database.prepare(text).run(parameters);
          database.exec('COMMIT');
          return result;
        } finally {
          if (database.inTransaction) database.exec('ROLLBACK');
        }
      },
      close: () => void database.close(),
    };
  };
}
