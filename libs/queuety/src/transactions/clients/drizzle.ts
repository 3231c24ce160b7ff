import { refuse } from '../../core/checks.js';
import type { TransactionAdapter } from '../common/transaction-adapter.js';
import { fromConnection } from './connections.js';
import { currentClient } from './current-client.js';
import { plainClient } from './plain-client.js';
import { fromPostgresJs } from './postgres-js.js';

interface DrizzleClient {
  _: object;
  transaction(...args: never[]): unknown;
}

/** Takes what `db.transaction()` gives to its callback, with the `mysql2`, `node-postgres` or `postgres-js` driver. */
export function fromDrizzle(given: DrizzleClient): TransactionAdapter {
  const tx = currentClient(given);
  const session = (tx as { session?: { client: never; dialect?: object } })?.session;
  if (!session) refuse("fromDrizzle's argument", 'a Drizzle transaction', tx);
  if (!('rollback' in tx)) return plainClient(tx);
  const isPostgresJs = typeof session.client === 'function' && 'savepoint' in session.client;
  return isPostgresJs
    ? { ...fromPostgresJs(session.client), pool: session.dialect }
    : fromConnection(session.client, "fromDrizzle's argument");
}
