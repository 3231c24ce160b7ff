import type { EntityManager } from 'typeorm';
import type { TransactionAdapter } from './transaction-adapter.js';

export interface AdapterCaller {
  adapter: TransactionAdapter;
  /** What `identify` gave when the dispatch was made. */
  transactionId: string | undefined;
}

export interface TypeOrmCaller {
  manager: EntityManager;
  /** How often Queuety has written in this transaction before. */
  earlierWrites: number;
}
