import { MissingTableException, QueuetyException } from '../../core/exceptions.js';
import { printable } from '../../core/printable.js';
import type { Dialect, Driver } from '../driver.js';
import { type Sql, sql } from '../sql.js';
import { firstTables } from './001-first-tables.js';
import { additions } from './002-additions.js';
import { jobsUnderWay } from './003-jobs-under-way.js';
import { MIGRATIONS, type VersionRow, VERSIONS } from './entities.js';

// Not every engine can roll DDL back, so every statement must be safe to repeat, by ten processes at
// once or after a crash. The version is written last.
//
// Two tables record it. `migrations` has the versions that a process must know, and every release refuses to start
// if it finds one that it does not. `versions` has each version since the first, with the oldest release that can
// use it. A migration that only adds is entered in `versions` alone, so older processes still start.

interface Migration {
  statements(dialect: Dialect, prefix: string): string[];
  oldestRelease: string;
}

const ALL_MIGRATIONS: Migration[] = [
  { statements: firstTables, oldestRelease: '0.1.0' },
  { statements: additions, oldestRelease: '0.1.0' },
  { statements: jobsUnderWay, oldestRelease: '0.3.0' },
];

export function migrationStatements(dialect: Dialect, prefix: string, fromVersion: number): string[] {
  const record = (table: string, values: string): string =>
    `INSERT INTO \`${prefix}${table}\` ${values} ${dialect.onConflict(['version'], [])}`;
  const all = ALL_MIGRATIONS.flatMap(({ statements, oldestRelease }, at) => {
    const version = at + 1;
    if (version <= fromVersion) return [];
    const mustBeKnown = oldestRelease !== ALL_MIGRATIONS[at - 1]?.oldestRelease;
    return [
      ...statements(dialect, prefix),
      ...(mustBeKnown ? [record('migrations', `(version) VALUES (${version})`)] : []),
      ...(version > 1
        ? [record('versions', `(version, oldest_release) VALUES (${version}, '${oldestRelease}')`)]
        : []),
    ];
  });
  return all.length > 0 ? dialect.migration(all) : [];
}

async function readLatest<Row>(driver: Driver, table: Sql): Promise<Row | undefined> {
  try {
    const rows = await driver.session((session) =>
      session.all<Row>(sql`SELECT * FROM ${table} ORDER BY version DESC LIMIT 1`),
    );
    return rows[0];
  } catch (error) {
    if (error instanceof MissingTableException) return undefined;
    throw error;
  }
}

/** Throws if the tables need a later release than this one. */
export async function schemaVersion(driver: Driver): Promise<number> {
  const required = await readLatest<{ version: number }>(driver, MIGRATIONS);
  if (!required) return 0;
  const latest = await readLatest<VersionRow>(driver, VERSIONS);
  if (required.version <= ALL_MIGRATIONS.length) return latest?.version ?? 1;
  const release =
    latest && latest.version >= required.version && ` to ${printable(latest.oldestRelease)} or later`;
  throw new QueuetyException(
    `The tables in ${driver.description} need schema version ${required.version}, which is newer than this ` +
      `copy of Queuety knows (${ALL_MIGRATIONS.length}). Upgrade the queuety package${release || ''}.`,
  );
}

export async function ensureSchema(driver: Driver, prefix: string, mayMigrate: boolean): Promise<void> {
  const version = await schemaVersion(driver);
  if (version < ALL_MIGRATIONS.length && !mayMigrate) {
    throw new QueuetyException(
      `Queuety's tables in ${driver.description} are ${version === 0 ? 'missing' : 'out of date'}. ` +
        'Run "queuety migrate", or start the app with migrate: true.' +
        (version === 0 ? " If the queue exists, check the database, the schema and the tables' prefix." : ''),
    );
  }
  await driver.adopt?.();
  if (version < ALL_MIGRATIONS.length)
    await driver.changeSchema(migrationStatements(driver.dialect, prefix, version));
}
