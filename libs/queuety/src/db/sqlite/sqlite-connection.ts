import { DatabaseException } from '../../core/exceptions.js';

export type SqliteParameter = string | Buffer;

/** One open SQLite file. It never waits for a lock: a statement that needs one throws SQLITE_BUSY. */
export interface SqliteConnection {
  readonly inTransaction: boolean;
  exec(statements: string): void;
  /** An integer may come back as a `bigint`. */
  read(statement: string, parameters: SqliteParameter[]): { columns: { name: string }[]; rows: unknown[][] };
  write(
    statement: string,
    parameters: SqliteParameter[],
  ): { changes: number | bigint; lastInsertRowid: number | bigint };
  close(): void;
}

export type OpenSqlite = (file: string) => SqliteConnection;

// The name is in a variable so that bundlers leave the package in node_modules, where it finds its native addon.
const PACKAGE = '@photostructure/sqlite';

/** Loads the native addon at first use, so that an app on a database server never loads it. */
export async function loadSqlite(): Promise<OpenSqlite> {
  const { DatabaseSync } = (await import(/* webpackIgnore: true */ PACKAGE).catch((error: Error) => {
    throw new DatabaseException(
      `SQLite cannot be used, because the package ${PACKAGE} does not load: ${error.message}`,
      'refused',
    );
  })) as typeof import('@photostructure/sqlite');

  return (file) => {
    // Without `readBigInts`, reading an integer above 2^53 would throw.
    const database = new DatabaseSync(file, { timeout: 0, returnArrays: true, readBigInts: true });
    // A statement's native memory is otherwise freed only after a garbage collection and a turn of the event loop.
    const prepared = <T>(text: string, use: (statement: ReturnType<typeof database.prepare>) => T): T => {
      const statement = database.prepare(text);
      try {
        return use(statement);
      } finally {
        statement.close();
      }
    };
    return {
      get inTransaction() {
        return database.isTransaction;
      },
      exec: (statements) => database.exec(statements),
      read: (text, parameters) =>
        prepared(text, (statement) => ({
          rows: statement.all(...parameters) as unknown[][],
          columns: statement.columns(),
        })),
      write: (text, parameters) => prepared(text, (statement) => statement.run(...parameters)),
      close: () => database.close(),
    };
  };
}
