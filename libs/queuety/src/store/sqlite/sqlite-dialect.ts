import type { Dialect } from '../driver.js';
import { gapsBetweenQueues, namesAfter } from '../queue-ranges.js';
import { upsertRows } from '../rows.js';
import { JOBS, KEYS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import { NOTHING, sql } from '../sql.js';

const INTEGER = { type: 'integer' };
const TEXT = { type: 'text' };

/** A job that is not ready writes no entry in the index `ready`. */
const addIndex: Dialect['addIndex'] = (table, name, columns) =>
  `CREATE INDEX IF NOT EXISTS \`${table}_by_${name}\` ON \`${table}\` (${columns})` +
  (name === 'ready' ? ` WHERE state = ${State.Ready}` : '');

const dropIndex: Dialect['dropIndex'] = (table, name) => `DROP INDEX \`${table}_by_${name}\``;

export const sqliteDialect: Dialect = {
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
  },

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

  // A transaction has the whole database to itself.
  async lockKeys(session, digests) {
    upsertRows(
      session,
      KEYS,
      digests.map((digest) => ({ digest, jobId: 0 })),
      [],
    );
    return session.all(sql`SELECT digest, job_id FROM ${KEYS} WHERE digest IN (${digests})`);
  },

  // CROSS JOIN keeps the gaps in the outer loop.
  findReady(search) {
    const { wanted, handlers, only, after, free, limit } = search;
    const gaps = gapsBetweenQueues(search).map(({ start, end }) => sql`(${start}, ${end})`);
    return sql`
      SELECT ${wanted} FROM ${only ? NOTHING : sql`(VALUES ${gaps}) AS gaps CROSS JOIN`} ${JOBS.by('ready')}
      WHERE state = ${State.Ready} AND handler IN (${handlers}) AND ${free}
        AND ${only ? sql`queue IN (${namesAfter(only, after)})` : sql`queue > gaps.column1 AND queue < gaps.column2`}
      LIMIT ${limit}`;
  },
};
