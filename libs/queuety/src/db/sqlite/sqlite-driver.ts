import { mkdirSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { Mutex } from 'async-mutex';
import type { Clock } from '../../core/clock.js';
import type { Driver, Presence, Work } from '../driver.js';
import { raw, spellingOf } from '../sql.js';
import { appSqliteFor } from './app-sqlite.js';
import { holdLockFile, isLockFileFree } from './lock-file.js';
import { loadSqlite, type OpenSqlite, type SqliteConnection } from './sqlite-connection.js';
import { sqliteDialect } from './sqlite-dialect.js';
import { whenFree } from './sqlite-errors.js';
import { SqliteSession } from './sqlite-session.js';

const IN_MEMORY = ':memory:';
const CACHE_KIB = 16_000;

export class SqliteDriver implements Driver {
  readonly dialect = sqliteDialect;
  readonly description: string;
  readonly maxTextBytes = Infinity;
  // There is one connection, so overlapping transactions would commit and undo each other's rows.
  private readonly turns = new Mutex();
  /** Processes that reach the file by different symbolic links must agree on where the lock files are. */
  private readonly realPath: string;

  private constructor(
    private readonly openSqlite: OpenSqlite,
    private readonly database: SqliteConnection,
    private readonly file: string,
    private readonly prefix: string,
    private readonly clock: Clock,
  ) {
    this.description = file === IN_MEMORY ? 'SQLite in memory' : `SQLite at ${file}`;
    this.realPath = file === IN_MEMORY ? file : realpathSync(file);
  }

  /** `appObjects` is where to look for a DataSource of the app's own on the same file. See `appSqliteFor`. */
  static async open(
    file: string,
    prefix: string,
    clock: Clock,
    appObjects: readonly unknown[] = [],
  ): Promise<SqliteDriver> {
    const appSqlite = file === IN_MEMORY ? undefined : appSqliteFor(file, appObjects);
    const openSqlite = appSqlite ?? (await loadSqlite());
    const database = await whenFree(file, () => {
      if (file !== IN_MEMORY) mkdirSync(dirname(file), { recursive: true });
      return openSqlite(file);
    });
    try {
      await whenFree(file, () =>
        database.exec(`PRAGMA synchronous = FULL; PRAGMA cache_size = -${CACHE_KIB}`),
      );
      return new SqliteDriver(openSqlite, database, file, prefix, clock);
    } catch (error) {
      database.close();
      throw error;
    }
  }

  async adopt(): Promise<void> {
    await this.exec('PRAGMA journal_mode = WAL');
  }

  changeSchema(plan: Work<string[]>): Promise<void> {
    return this.transaction(async (session) => {
      // The script's own BEGIN and COMMIT are left out, because the plan must be made inside the transaction.
      for (const statement of (await plan(session)).slice(1, -1)) {
        await session.run(raw(statement)).catch((error: Error) => {
          // An earlier release may have been killed half-way through its migration.
          if (!error.message.includes('duplicate column name')) throw error;
        });
      }
    });
  }

  session<T>(work: Work<T>): Promise<T> {
    const { dialect, prefix, clock } = this;
    return this.turns.runExclusive(() =>
      work(new SqliteSession(this.database, this.file, spellingOf(dialect, prefix, clock))),
    );
  }

  transaction<T>(work: Work<T>): Promise<T> {
    return this.session(async (session) => {
      await this.exec('BEGIN IMMEDIATE');
      try {
        const result = await work(session);
        await this.exec('COMMIT');
        return result;
      } finally {
        if (this.database.inTransaction) this.database.exec('ROLLBACK');
      }
    });
  }

  inOneTrip<T>(work: Work<T>): Promise<T> {
    return this.transaction(work);
  }

  together<T>(work: Work<T>): Promise<T> {
    return this.transaction(work);
  }

  presence(workerId: number): Presence {
    const held = this.file !== IN_MEMORY;
    const letGo = held ? holdLockFile(this.openSqlite, this.lockFile(workerId)) : undefined;
    return {
      use: (work) => this.session((session) => work(session, held)),
      release: async () => letGo?.(),
    };
  }

  async absent(workerIds: number[]): Promise<number[]> {
    return workerIds.filter((id) => isLockFileFree(this.openSqlite, this.lockFile(id)));
  }

  async absentOlder(workerIds: number[]): Promise<number[]> {
    return workerIds.filter((id) => isLockFileFree(this.openSqlite, `${this.file}-worker-${id}`));
  }

  close(): Promise<void> {
    return this.turns.runExclusive(() => this.database.close());
  }

  private exec(statement: string): Promise<void> {
    return whenFree(this.file, () => this.database.exec(statement));
  }

  /** Each table prefix numbers its own workers, so a prefix other than the default is part of the name. */
  private lockFile(workerId: number): string {
    const tables = this.prefix === 'queuety_' ? '' : `-${this.prefix}`;
    return `${this.realPath}${tables}-worker-${workerId}`;
  }
}
