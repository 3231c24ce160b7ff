import type { SchemaChanges } from './schema-changes.js';

/** The steps for undo, the ids of events, and streams. The rules of `003-new-core.ts` hold for them. */
export const WORKFLOWS = [addUndo, addEventIds, addChunks];

const ZERO = 'NOT NULL DEFAULT 0';

function addUndo(change: SchemaChanges): string[] {
  return [
    change.addColumn('jobs', 'undo_state', 'tiny', ZERO),
    change.addColumn('steps', 'attempts', 'int', ZERO),
    change.addColumn('steps', 'undo_state', 'tiny', ZERO),
    change.addColumn('steps', 'error', 'text', 'NULL'),
    change.addColumn('hooks', 'attempts', 'int', ZERO),
    change.addColumn('hooks', 'due_at', 'bigint', ZERO),
    change.dropIndex('hooks', 'target'),
    change.addIndex('hooks', 'due', 'target, worker_id, due_at'),
    change.addIndex('hooks', 'job', 'job_id'),
  ];
}

function addEventIds(change: SchemaChanges): string[] {
  return [
    change.addColumn('events', 'send_key', 'key', 'NULL'),
    change.addIndex('events', 'key', 'job_id, send_key'),
  ];
}

function addChunks(change: SchemaChanges): string[] {
  const { type } = change;
  return change.createTable('chunks', [
    `job_id ${type('bigint')} NOT NULL`,
    `last_seq ${type('int')} NOT NULL`,
    `attempt ${type('int')} NOT NULL`,
    `place ${type('bigint')} NOT NULL`,
    `last_outside ${type('bigint')} NOT NULL DEFAULT 0`,
    `end_bytes ${type('int')} NOT NULL`,
    `items ${type('text')} NOT NULL`,
    'PRIMARY KEY (job_id, last_seq)',
  ]);
}
