import { TABLES } from '../schema/entities.js';

/** Exists on MySQL while a migration is under way. */
export const PROGRESS = 'migration_progress';

/** The tables of earlier schema versions that a migration renames or drops. */
const FORMER = ['runs', 'gates', 'lines', 'pauses', 'rates', 'overrides', 'throttles', 'versions'];

/** The tables of the latest schema version, without their prefix. */
export const TABLE_NAMES = TABLES.map(({ name }) => name);

/** An app's schema tool may run before Queuety has migrated, so it must know the former tables too. */
export const EVERY_TABLE_NAME = [...TABLE_NAMES, ...FORMER, PROGRESS];
