import { DatabaseException } from '../../core/exceptions.js';
import type { Driver } from '../../db/driver.js';
import { escapeNul } from '../../db/postgres/pipeline.js';
import { fromPostgresError } from '../../db/postgres/postgres-errors.js';
import { insertStatement } from '../../db/rows.js';
import { join, type Spelling, sql } from '../../db/sql.js';
import { JOBS } from '../../store/schema/entities.js';
import { fromAdapterError, otherDatabase, transactionEnded } from '../common/adapter-errors.js';
import { KnownIdentity, POSTGRES_IDENTITY } from '../common/identity.js';
import type { SingleInsert } from '../common/single-insert.js';
import type { TransactionAdapter } from '../common/transaction-adapter.js';
import { TransactionUndone } from '../common/transaction-undone.js';
import { onlyCell } from './pg-adapter.js';

const DIVISION_BY_ZERO = '22012';
/** The identity differs, the table is missing, or the server is MySQL. */
const OTHER_DATABASE = ['21000', '42P01', 'ER_PARSE_ERROR'];

/** Stores jobs through an adapter with statements that are all queued before `insert` returns. */
export class InsertsAtOnce {
  readonly identity: KnownIdentity;
  private readonly provenPools = new WeakSet<object>();

  constructor(
    private readonly own: Driver,
    private readonly spelling: () => Omit<Spelling, 'text'>,
  ) {
    this.identity = new KnownIdentity(own, POSTGRES_IDENTITY);
  }

  async insert(
    adapter: TransactionAdapter,
    { rows, beside }: SingleInsert,
    isIdentified: boolean,
  ): Promise<number[]> {
    if (adapter.engine === 'mysql') throw otherDatabase(this.own);
    const pool = adapter.pool ?? adapter.client;
    // On another database the INSERT fails, which would abort the app's transaction. Rolling back to this savepoint
    // undoes nothing of the app's: no statement lies between the two, and all that follow a failure fail too.
    const hasSavepoint = !isIdentified && !this.provenPools.has(pool);
    // The first statement, like `identify`, gives an open transaction an id. An INSERT that comes after the COMMIT or
    // ROLLBACK starts without an id, and fails. The two go as one, because pg warns if two statements wait in its queue.
    const opening = [
      hasSavepoint && 'SAVEPOINT queuety',
      adapter.identify && !isIdentified && 'SELECT pg_current_xact_id()',
    ]
      .filter(Boolean)
      .join('; ');
    if (opening) adapter.run(opening, []).catch(() => undefined);
    const isOpen = adapter.identify ? sql`(pg_current_xact_id_if_assigned() IS NOT NULL)::int` : 1;
    const others = beside(sql`(SELECT id FROM added)`).map(
      (insert, at) => sql`, beside_${at} AS (${insert})`,
    );
    const values: string[] = [];
    const text = sql`
      WITH added AS (${insertStatement(JOBS, rows)} RETURNING id)
      ${join(others, ' ')}
      SELECT id::text AS cell FROM added ORDER BY added.id LIMIT ${rows.length} / ${isOpen} * ${this.identity.guard!}`.spell(
      {
        ...this.spelling(),
        text: (value) => `$${values.push(escapeNul(value))}::text`,
      },
    );
    try {
      const added = await adapter.all(text, values);
      this.provenPools.add(pool);
      return added.map((row) => Number(onlyCell(row)));
    } catch (thrown) {
      const error = fromAdapterError(adapter, thrown, fromPostgresError);
      if (!(error instanceof DatabaseException)) throw error;
      if (error.code === DIVISION_BY_ZERO) throw transactionEnded();
      if (!OTHER_DATABASE.includes(error.code!)) throw new TransactionUndone(error);
      if (hasSavepoint) await adapter.run('ROLLBACK TO SAVEPOINT queuety', []).catch(() => undefined);
      // Queuety's own database may have been replaced since the identity was read.
      await this.identity.read();
      throw otherDatabase(this.own);
    }
  }
}
