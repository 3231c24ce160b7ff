import { pgStatements } from '../store/postgres/pg-adapter.js';
import type { TransactionAdapter } from '../store/transaction-adapter.js';

export interface PostgresJsTransaction {
  unsafe(text: string, values: string[]): PromiseLike<object[] & { count: number | null }>;
  savepoint: unknown;
}

/** For the `sql` function that postgres.js gives to the callback of `begin`. */
export function fromPostgresJs(sql: PostgresJsTransaction): TransactionAdapter {
  return {
    client: sql,
    isTransaction: true,
    // Version 3 goes on sending after the transaction has ended, so the server is asked, as with `pg`.
    ...pgStatements(async (text, values) => {
      const rows = await sql.unsafe(text, values);
      return { rows: [...rows], rowCount: rows.count };
    }),
    hasEnded: (error) => (error as { code?: string })?.code === 'UNSAFE_TRANSACTION',
  };
}
