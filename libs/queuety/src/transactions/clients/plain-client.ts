import type { TransactionAdapter } from '../common/transaction-adapter.js';

/** Stands for a client that is in no transaction. Queuety sends nothing through it. */
export function plainClient(client: object): TransactionAdapter {
  const refuse = (): Promise<never> => Promise.reject(new TypeError('This client is in no transaction.'));
  return { client, isTransaction: false, all: refuse, run: refuse };
}
