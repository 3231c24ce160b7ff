import type { TestDatabase } from '../support/engines.js';

/** Writes a value as an app's own SQL would. */
const literal = (value: unknown) =>
  typeof value === 'string' ? `'${value.replaceAll("'", "''")}'` : String(value ?? 'NULL');

/** A value that is SQL already. */
export const expression = (text: string) => ({ toString: () => text });

export function inboxInsert(rows: Record<string, unknown>[], table = 'queuety_inbox') {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const values = rows.map((row) => `(${columns.map((column) => literal(row[column])).join(', ')})`);
  return `INSERT INTO ${table} (${columns.join(', ')}) VALUES ${values.join(', ')}`;
}

export const insertRows = (database: TestDatabase, ...rows: Record<string, unknown>[]) =>
  database.query(inboxInsert(rows));

export const rowsLeft = async (database: TestDatabase) =>
  (await database.query('SELECT id FROM queuety_inbox')).length;
