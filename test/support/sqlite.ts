// Tests open SQLite files with Queuety's own library. A second copy of SQLite in the process would not see its locks.
import { DatabaseSync } from '@photostructure/sqlite';

/** Opens the file of a `sqlite:` URL beside Queuety. A statement waits `timeout` milliseconds for a lock. */
export function openSqlite(url: string, timeout = 5000) {
  return new DatabaseSync(url.slice('sqlite:'.length), { timeout });
}

export function querySqlite(url: string, statement: string, values: any[] = []) {
  const database = openSqlite(url);
  try {
    const prepared = database.prepare(statement);
    const rows = prepared.columns().length > 0 ? prepared.all(...values) : [prepared.run(...values)];
    return rows.map((row) => ({ ...row }));
  } finally {
    database.close();
  }
}
