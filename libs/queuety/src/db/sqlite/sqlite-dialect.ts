import type { Dialect } from '../driver.js';
import { sql } from '../sql.js';

const INTEGER = { type: 'integer' };
const TEXT = { type: 'text' };

const addIndex: Dialect['addIndex'] = (table, name, columns, condition) =>
  `CREATE INDEX IF NOT EXISTS \`${table}_by_${name}\` ON \`${table}\` (${columns})` +
  (condition ? ` WHERE ${condition}` : '');

const dropIndex: Dialect['dropIndex'] = (table, name) => `DROP INDEX \`${table}_by_${name}\``;

export const sqliteDialect: Dialect = {
  engine: 'sqlite',
  now: "CAST(ROUND(unixepoch('subsec') * 1000) AS INTEGER)",
  forUpdate: '',
  skipLocked: '',
  tableName: (name) => `\`${name}\``,
  // Without AUTOINCREMENT, the id of a deleted job would be given out again.
  generatedId: 'integer NOT NULL PRIMARY KEY AUTOINCREMENT',
  columnTypes: {
    id: INTEGER,
    bigint: INTEGER,
    int: INTEGER,
    tiny: INTEGER,
    flag: INTEGER,
    name: TEXT,
    key: TEXT,
    text: TEXT,
    time: { type: 'datetime' },
  },

  epochMs: (column) => sql`CAST(ROUND(unixepoch(${column}, 'auto', 'subsec') * 1000) AS INTEGER)`,

  useIndex: (index) => (index ? `INDEXED BY \`${index}\`` : ''),

  equalsInOrder: (column, value) => sql`${column} = ${value}`,

  unionPart: (select) => sql`SELECT * FROM (${select})`,

  deleteByKey: (table, column, keys) => sql`DELETE FROM ${table} WHERE ${column} IN (${keys})`,

  onConflict(key, replaced) {
    const assignments = replaced.map((column) => `${column} = excluded.${column}`).join(', ');
    return `ON CONFLICT (${key.join(', ')}) DO ${assignments ? `UPDATE SET ${assignments}` : 'NOTHING'}`;
  },

  createTable: (table, columns, indexes) => [
    `CREATE TABLE IF NOT EXISTS \`${table}\` (\n  ${columns.join(',\n  ')}\n)`,
    ...Object.entries(indexes).map(([name, parts]) => addIndex(table, name, parts)),
  ],

  addIndex,

  findTable: (name) => sql`SELECT 1 AS found FROM sqlite_master WHERE name = ${name} COLLATE NOCASE`,

  dropIndex,

  // SQLite cannot rename an index.
  renameTable: (from, to, indexes) => [
    `ALTER TABLE \`${from}\` RENAME TO \`${to}\``,
    ...Object.entries(indexes).flatMap(([name, parts]) => [dropIndex(from, name), addIndex(to, name, parts)]),
  ],

  canRollBackDdl: true,

  migration: (statements) => ['BEGIN IMMEDIATE', ...statements, 'COMMIT'],
};
