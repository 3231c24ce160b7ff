import type { SchemaChanges } from './schema-changes.js';

/** The steps for kept keys, tags, subscribers and the inbox. The rules of `003-new-core.ts` hold for them. */
export const APP_TERMS = [keepKeys, addTags, addSubscribers, addInbox];

/** Earlier releases deleted a key's row when its job ended. Now the row stays with the job, so that the key finds the job. */
function keepKeys(change: SchemaChanges): string[] {
  const keys = change.table('keys');
  return [
    change.addColumn('keys', 'kept_until', 'bigint', 'NOT NULL DEFAULT 0'),
    `INSERT INTO ${keys} (digest, job_id) SELECT job.unique_key, MAX(job.id) FROM ${change.table('jobs')} AS job ` +
      `LEFT JOIN ${keys} AS known ON known.digest = job.unique_key ` +
      'WHERE job.unique_key IS NOT NULL AND known.digest IS NULL GROUP BY job.unique_key ' +
      // A debounced job that has yet to end has lost its key to a successor, and must not get the key back.
      'HAVING MIN(job.state) >= 6',
    change.addIndex('keys', 'end', 'kept_until, job_id'),
  ];
}

function addTags(change: SchemaChanges): string[] {
  const { type } = change;
  return [
    ...change.createTable(
      'tags',
      [`job_id ${type('bigint')} NOT NULL`, `digest ${type('key')} NOT NULL`, 'PRIMARY KEY (job_id, digest)'],
      { tag: 'digest, job_id' },
    ),
    change.addColumn('handlers', 'is_tagged', 'flag', 'NOT NULL DEFAULT 0'),
    change.addColumn('schedules', 'tags', 'text', 'NULL'),
  ];
}

function addSubscribers(change: SchemaChanges): string[] {
  const { type } = change;
  return change.createTable('subscribers', [
    `event ${type('name')} NOT NULL`,
    `handler ${type('name')} NOT NULL`,
    `booted_at ${type('bigint')} NOT NULL`,
    `seen_at ${type('bigint')} NOT NULL`,
    'PRIMARY KEY (event, handler)',
  ]);
}

function addInbox(change: SchemaChanges): string[] {
  const { type, dialect } = change;
  const inbox = change.createTable('inbox', [
    `id ${dialect.generatedId}`,
    ...['handler', 'payload', 'queue', 'priority'].map((column) => `${column} ${type('text')}`),
    `run_at ${type('time')} NULL`,
    `unique_key ${type('text')}`,
  ]);
  return [...inbox, change.addColumn('handlers', 'max_payload_bytes', 'bigint', 'NOT NULL DEFAULT 0')];
}
