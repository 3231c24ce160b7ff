import { refuse } from '../../core/checks.js';
import type { TransactionAdapter } from '../common/transaction-adapter.js';
import { plainClient } from './plain-client.js';

/** The client of Prisma 8, or its transaction. */
export interface Prisma8Client {
  raw: { sql(...args: never[]): unknown };
  query(...args: never[]): unknown;
  execute(...args: never[]): unknown;
}

interface Plan {
  meta: { target: string };
}

interface RawStatement {
  returnsRow(columns: object): { build(): Plan };
  affectedCount(): { build(): Plan };
}

interface Transaction {
  raw: { sql(parts: string[], ...values: string[]): RawStatement };
  query(plan: Plan): PromiseLike<object[]>;
  execute(plan: Plan): Promise<{ affectedRows: number }>;
}

/** Prisma must be told a statement's columns. On PostgreSQL, every statement that Queuety reads has only this one. */
const COLUMNS = { cell: { codecId: 'pg/text@1', nullable: true } };

export function fromPrisma8(client: Prisma8Client): TransactionAdapter {
  if (!('invalidated' in client)) return plainClient(client);
  const tx = client as unknown as Transaction;
  // Prisma takes a statement as a template: the text between the placeholders, and a value for each placeholder.
  const statement = (text: string, values: string[]): RawStatement => {
    const used = [...text.matchAll(/\$(\d+)/g)].map(([, position]) => values[Number(position) - 1]!);
    return tx.raw.sql(text.split(/\$\d+/), ...used);
  };
  const { target } = statement('SELECT 1', []).affectedCount().build().meta;
  if (target !== 'postgres') refuse("The database of fromPrisma's argument", 'postgres in Prisma 8', target);
  return {
    client,
    isTransaction: true,
    isDeferred: true,
    all: async (text, values) => tx.query(statement(text, values).returnsRow(COLUMNS).build()),
    run: async (text, values) =>
      (await tx.execute(statement(text, values).affectedCount().build())).affectedRows,
    hasEnded: (error) => (error as { code?: string })?.code === 'RUNTIME.TRANSACTION_CLOSED',
  };
}
