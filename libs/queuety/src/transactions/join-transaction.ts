import type { EntityManager } from 'typeorm';
import { refuse } from '../core/checks.js';
import { InvalidInputException } from '../core/exceptions.js';
import { AdapterTransaction } from './adapter-transaction.js';
import type { TransactionAdapter } from './common/transaction-adapter.js';
import type { JoinedTransaction } from './common/joined-transaction.js';
import { TypeOrmTransaction } from './typeorm-transaction.js';

/** What `inTransaction` takes. */
export type AppTransaction = EntityManager | TransactionAdapter;

export type { JoinedTransaction };

/** Refuses anything that is known at once to be in no transaction. */
export function joinTransaction(given: AppTransaction): JoinedTransaction {
  if (!isAdapter(given)) return TypeOrmTransaction.of(checkManager(given, 'inTransaction'));
  if (given.isTransaction !== false) return new AdapterTransaction(given, false);
  throw new InvalidInputException(
    'inTransaction was given a client that is in no transaction. Pass the one that the transaction gives to its callback.',
  );
}

/** For the module's `transaction` option. Outside a transaction, that may give the plain client, which joins nothing. */
export function joinAmbient(given: AppTransaction): JoinedTransaction | undefined {
  if (isAdapter(given))
    return given.isTransaction === false ? undefined : new AdapterTransaction(given, true);
  const manager = checkManager(given, 'What the transaction option gives');
  return manager.queryRunner?.isTransactionActive ? TypeOrmTransaction.of(manager) : undefined;
}

// By shape, because the adapter may come from the package's other copy or from the app.
function isAdapter(given: AppTransaction): given is TransactionAdapter {
  const { all, run, client } = (given ?? {}) as Partial<TransactionAdapter>;
  return (
    typeof all === 'function' &&
    typeof run === 'function' &&
    Object(client) === client &&
    'isTransaction' in given
  );
}

function checkManager(given: EntityManager, label: string): EntityManager {
  // Other ORMs' clients have a `transaction` too, and a DataSource has a `manager`.
  if (
    typeof given?.transaction === 'function' &&
    typeof given.getRepository === 'function' &&
    !('manager' in given)
  )
    return given;
  return refuse(
    label,
    "a TypeORM transaction's EntityManager or an adapter from 'queuety/transactions'",
    given,
  );
}
