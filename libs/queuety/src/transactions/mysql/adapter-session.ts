import type { Driver } from '../../db/driver.js';
import { type Link, MysqlSession } from '../../db/mysql/mysql-session.js';
import { insertStatement, updateRows, type Values } from '../../db/rows.js';
import { NOW, raw, sql } from '../../db/sql.js';
import type { Table } from '../../db/table.js';
import { LEASE_MS } from '../../store/claim/leases.js';
import { JOBS } from '../../store/schema/entities.js';

const IDLE_SECONDS = 600;

/** The app's statements may come between any two of these, and so may its COMMIT. */
export class AdapterSession extends MysqlSession {
  /** The rows that this dispatch may have added. */
  readonly added: { table: Table<object>; ids: number[] }[] = [];

  constructor(
    link: Link,
    private readonly own: Driver,
  ) {
    super(link);
  }

  /** New jobs are leased, so that no worker starts a part of a dispatch that a COMMIT has cut short. */
  override async insert<Row>(table: Table<Row>, rows: readonly Values<Row>[]): Promise<number[]> {
    const ids = await this.reserveIds(table, rows);
    const lease = (table as unknown) === JOBS && { leasedUntil: sql`${NOW} + ${LEASE_MS}` };
    this.added.push({ table: table as never, ids });
    await this.run(
      insertStatement(
        table,
        rows.map((row, at) => ({ ...row, ...lease, id: ids[at]! })),
      ),
    );
    return ids;
  }

  /** The last step of a dispatch. */
  releaseJobs(): void {
    const ids = this.added.flatMap(({ table, ids }) => ((table as unknown) === JOBS ? ids : []));
    updateRows(
      this,
      JOBS,
      ids.map((id) => ({ id })),
      { leasedUntil: 0 },
    );
  }

  /**
   * Not every client gives an INSERT's id, and LAST_INSERT_ID() may by then be that of the app's own. The server does
   * not give out again the ids of rows that it has rolled back.
   */
  private reserveIds<Row>(table: Table<Row>, rows: readonly Values<Row>[]): Promise<number[]> {
    return this.own.transaction(
      async (session) => {
        const ids = await session.insert(table, rows);
        session.defer(raw('ROLLBACK'));
        return ids;
      },
      { idleSeconds: IDLE_SECONDS },
    );
  }
}
