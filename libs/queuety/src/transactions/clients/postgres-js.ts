import type { TransactionAdapter } from '../common/transaction-adapter.js';
import { pgStatements } from '../postgres/pg-adapter.js';

type Rows = object[] & { count: number | null };

export interface PostgresJsTransaction {
  /** `state` is null until the statement has been sent. */
  unsafe(text: string, values: string[]): PromiseLike<Rows> & { state?: unknown };
}

/** The code with which version 4 refuses a statement after the end of its transaction. */
const ENDED = 'UNSAFE_TRANSACTION';
const FIRST_CHECK_MS = 50;

const hasEnded = (error: unknown): boolean => (error as { code?: string })?.code === ENDED;

/** For the `sql` function that postgres.js gives to the callback of `begin`. */
export function fromPostgresJs(sql: PostgresJsTransaction): TransactionAdapter {
  return {
    client: sql,
    isTransaction: true,
    // Version 3 goes on sending after the transaction has ended, so the server is asked, as with `pg`.
    ...pgStatements(async (text, values) => {
      const rows = await send(sql, text, values);
      return { rows: [...rows], rowCount: rows.count };
    }),
    hasEnded,
  };
}

/**
 * Version 3 never sends or rejects a statement that is queued behind the COMMIT, so its dispatch would hang, and the
 * app's shutdown with it. Statements are answered in order, so one that a later statement overtakes has been dropped.
 */
function send(sql: PostgresJsTransaction, text: string, values: string[]): Promise<Rows> {
  const statement = sql.unsafe(text, values);
  let timer: NodeJS.Timeout;
  return new Promise<Rows>((resolve, reject) => {
    statement.then(resolve, reject);
    const giveUp = (): void => reject({ code: ENDED });
    const checkAfter = (ms: number): void => {
      timer = setTimeout(() => {
        if (statement.state !== null) return;
        // Version 4 drops nothing, and its refusal says nothing about an earlier statement.
        sql.unsafe('SELECT 1', []).then(giveUp, (error: unknown) => hasEnded(error) || giveUp());
        checkAfter(ms * 2);
      }, ms);
    };
    checkAfter(FIRST_CHECK_MS);
  }).finally(() => clearTimeout(timer));
}
