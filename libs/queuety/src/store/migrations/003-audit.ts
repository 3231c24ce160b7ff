import type { SchemaChanges } from './schema-changes.js';

/** The step for the audit. The rules of `003-new-core.ts` hold for it. */
export function addAudit(change: SchemaChanges): string[] {
  const { type, dialect } = change;
  return change.createTable(
    'audit',
    [
      `id ${dialect.generatedId}`,
      `acted_at ${type('bigint')} NOT NULL`,
      `actor ${type('name')} NULL`,
      `source ${type('key')} NOT NULL`,
      `action ${type('name')} NOT NULL`,
      `outcome ${type('key')} NOT NULL`,
      `details ${type('text')} NOT NULL`,
    ],
    { time: 'acted_at' },
  );
}
