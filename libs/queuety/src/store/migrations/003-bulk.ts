import type { SchemaChanges } from './schema-changes.js';

export function addBulkCalls(change: SchemaChanges): string[] {
  const { type } = change;
  return [
    ...change.createTable('leaders', [
      `digest ${type('key')} NOT NULL PRIMARY KEY`,
      `job_id ${type('bigint')} NOT NULL`,
    ]),
    change.addColumn('handlers', 'is_bulk', 'flag', 'NOT NULL DEFAULT 0'),
  ];
}
