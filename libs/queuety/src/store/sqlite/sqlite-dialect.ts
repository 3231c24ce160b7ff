import { ofQueues } from '../claim/scope.js';
import type { Dialect } from '../driver.js';
import { upsertRows } from '../rows.js';
import { JOBS, KEYS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import { sql } from '../sql.js';

const INTEGER = { type: 'integer' };
const TEXT = { type: 'text' };

const READY_JOBS = sql`${JOBS.by('state')} WHERE state = ${State.Ready}`;

const addIndex: Dialect['addIndex'] = (table, name, columns) =>
  `CREATE INDEX IF NOT EXISTS \`${table}_by_${name}\` ON \`${table}\` (${columns})`;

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
  lockControl: () => sql`SELECT 1`,
  async lockKeys(session, digests) {
    upsertRows(
      session,
      KEYS,
      digests.map((digest) => ({ digest, jobId: 0 })),
      [],
    );
    return session.all(sql`SELECT digest, job_id FROM ${KEYS} WHERE digest IN (${digests})`);
  },

  // SQLite would read through an excluded queue, so this hops from one name to the next.
  findQueues: ({ after, only, excluded, jobs, limit }) => sql`
    WITH RECURSIVE names (queue) AS (
      SELECT ${after}
      UNION ALL
      SELECT (SELECT MIN(queue) FROM ${READY_JOBS} AND queue > names.queue) FROM names WHERE queue IS NOT NULL
    )
    SELECT queue FROM names
    WHERE queue > ${after} AND ${ofQueues({ queues: only }, excluded)}
      AND (SELECT 1 FROM ${READY_JOBS} AND queue = names.queue AND ${jobs})
    LIMIT ${limit}`,
};
