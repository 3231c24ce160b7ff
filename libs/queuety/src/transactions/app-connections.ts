import { InvalidInputException } from '../core/exceptions.js';
import type { Driver, ServerLink, Work } from '../db/driver.js';
import type { AdapterCaller, TypeOrmCaller } from './common/caller.js';
import type { KnownIdentity } from './common/identity.js';
import type { SingleInsert } from './common/single-insert.js';
import type { TransactionAdapter } from './common/transaction-adapter.js';
import { AdapterConnections as MysqlAdapters } from './mysql/adapter-connections.js';
import { InsertsAtOnce as MysqlInserts } from './mysql/insert-at-once.js';
import { TypeOrmConnections as MysqlTypeOrm } from './mysql/typeorm-connections.js';
import { AdapterConnections as PostgresAdapters } from './postgres/adapter-connections.js';
import { InsertsAtOnce as PostgresInserts } from './postgres/insert-at-once.js';
import { TypeOrmConnections as PostgresTypeOrm } from './postgres/typeorm-connections.js';

interface Borrower<Caller> {
  /** Works on the connection of the caller's open transaction. `work` may run more than once. */
  borrow<T>(caller: Caller, work: Work<T>): Promise<T>;
}

interface AppConnections {
  typeOrm: Borrower<TypeOrmCaller>;
  adapters: Borrower<AdapterCaller>;
  atOnce: {
    identity: KnownIdentity;
    /** `isIdentified` says that the adapter's `identify` has been sent. */
    insert(
      adapter: TransactionAdapter,
      insert: SingleInsert,
      isIdentified: boolean,
    ): Promise<number[]> | undefined;
  };
}

// Kept for each driver, because they remember which of the app's connections are on that driver's database.
const byDriver = new WeakMap<Driver, AppConnections>();

/** Returns the ways to write on the app's connections to this driver's database. */
export function appConnections(driver: Driver): AppConnections {
  if (!byDriver.has(driver)) byDriver.set(driver, create(driver));
  return byDriver.get(driver)!;
}

function create(driver: Driver): AppConnections {
  const link = (): ServerLink => driver.serverLink!();
  switch (driver.serverLink?.().engine) {
    case 'postgres': {
      const spelling = (): ServerLink['spelling'] => link().spelling;
      return {
        typeOrm: new PostgresTypeOrm(driver, spelling),
        adapters: new PostgresAdapters(driver, spelling),
        atOnce: new PostgresInserts(driver, spelling),
      };
    }
    case 'mysql': {
      const basics = link as () => ServerLink & { engine: 'mysql' };
      return {
        typeOrm: new MysqlTypeOrm(driver, basics),
        adapters: new MysqlAdapters(driver, basics),
        atOnce: new MysqlInserts(driver, basics),
      };
    }
    default:
      throw new InvalidInputException(
        "inTransaction needs a database server: on SQLite, Queuety has its own connection and cannot join the app's " +
          'transaction. Dispatch after the commit instead.',
      );
  }
}
