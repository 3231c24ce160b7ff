import Sqlite from 'better-sqlite3';

export const sqlitePrototype = Sqlite.prototype;

/** Opens the file of a `sqlite:` URL beside Queuety. A statement waits `timeout` milliseconds for a lock. */
export function openSqlite(url: string, timeout = 5000) {
  return new Sqlite(url.slice('sqlite:'.length), { timeout });
}

export function querySqlite(url: string, statement: string, values: unknown[] = []) {
  const database = openSqlite(url);
  try {
    const prepared = database.prepare(statement);
    return prepared.reader ? prepared.all(values) : [prepared.run(values)];
  } finally {
    database.close();
  }
}
