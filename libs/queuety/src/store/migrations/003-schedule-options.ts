import type { SchemaChanges } from './schema-changes.js';

export function addScheduleOptions(change: SchemaChanges): string[] {
  return [change.addColumn('schedules', 'job_options', 'text', 'NULL')];
}
