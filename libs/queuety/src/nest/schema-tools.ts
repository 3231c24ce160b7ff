import { checkName, shapeOf } from '../core/checks.js';
import { EVERY_TABLE_NAME } from '../store/migrations/table-names.js';
import { checkPrefix, DEFAULT_PREFIX } from './queuety-options.js';

// For the config files of tools that drop every table which they do not know.

export interface QueuetyTablesOptions {
  /** The module's `tablePrefix`, if it sets one. */
  tablePrefix?: string;
  /** Goes before each name, as in `public.queuety_jobs`. Prisma needs that on PostgreSQL. */
  schema?: string;
}

/** The names of Queuety's tables, for MikroORM's `schemaGenerator.skipTables` and Prisma's `tables.external`. */
export function queuetyTables(options: QueuetyTablesOptions = {}): string[] {
  shapeOf({ tablePrefix: checkPrefix, schema: checkName })(options, 'queuetyTables()');
  const { tablePrefix = DEFAULT_PREFIX, schema } = options;
  return EVERY_TABLE_NAME.map((name) => `${schema ? `${schema}.` : ''}${tablePrefix}${name}`);
}

/** Patterns for drizzle-kit's `tablesFilter` that match every table but Queuety's. */
export function withoutQueuetyTables(options: Pick<QueuetyTablesOptions, 'tablePrefix'> = {}): string[] {
  shapeOf({ tablePrefix: checkPrefix })(options, 'withoutQueuetyTables()');
  return queuetyTables(options).map((name) => `!${name}`);
}
