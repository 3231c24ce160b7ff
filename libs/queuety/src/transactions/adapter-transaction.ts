import { Mutex } from 'async-mutex';
import { DatabaseException } from '../core/exceptions.js';
import { PATIENT, type Store } from '../store/store.js';
import type { Transaction } from '../store/transaction.js';
import { appConnections } from './app-connections.js';
import { transactionEnded } from './common/adapter-errors.js';
import type { TransactionAdapter } from './common/transaction-adapter.js';
import { untraced } from './untraced.js';

const turns = new WeakMap<object, Mutex>();

/** A transaction that Queuety can write in, but whose end it neither sees nor can hold back. */
export class AdapterTransaction {
  /** Whether it is known to be open. */
  readonly isOpen = false;
  private readonly adapter: TransactionAdapter;
  private readonly transactionId: Promise<string | undefined> | undefined;

  constructor(
    adapter: TransactionAdapter,
    private readonly isAmbient: boolean,
  ) {
    this.adapter = untraced(adapter);
    // Asked at once, so that the question is ahead of the app's COMMIT.
    this.transactionId = this.adapter.identify?.();
    this.transactionId?.catch(() => undefined);
  }

  include(): void {}

  holdFor(): void {}

  exclude(): void {}

  /** Nothing is announced, since the jobs may yet be rolled back. Workers find them by polling. */
  write<T>(store: Store, work: (tx: Transaction) => Promise<T>): Promise<T> {
    const { adapter } = this;
    if (!turns.has(adapter.client)) turns.set(adapter.client, new Mutex());
    return turns.get(adapter.client)!.runExclusive(async () => {
      const transactionId = await this.transactionId?.catch((error: unknown) => {
        if (adapter.hasEnded?.(error)) throw transactionEnded();
        throw new DatabaseException("The transaction's connection does not answer.", 'unavailable');
      });
      if (!adapter.identify || transactionId !== undefined)
        return (
          await store.borrow(work, (driver, run) =>
            appConnections(driver).adapters.borrow({ adapter, transactionId }, run),
          )
        )[0];
      if (this.isAmbient && !adapter.isTransaction) return store.transact(work, PATIENT);
      throw transactionEnded();
    });
  }
}
