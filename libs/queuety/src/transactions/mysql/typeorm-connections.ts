import type { PoolConnection } from 'mysql2';
import type { QueryRunner } from 'typeorm';
import { DatabaseException, InvalidInputException, MissingTableException } from '../../core/exceptions.js';
import type { Driver, Session } from '../../db/driver.js';
import { isMysql2, PLAIN_ROWS, send } from '../../db/mysql/mysql-connection.js';
import { fromMysqlError } from '../../db/mysql/mysql-errors.js';
import { type Link, MysqlSession } from '../../db/mysql/mysql-session.js';
import { sql } from '../../db/sql.js';
import { otherDatabase } from '../common/adapter-errors.js';
import type { TypeOrmCaller } from '../common/caller.js';
import { identifyMysql } from '../common/identity.js';
import { TransactionUndone } from '../common/transaction-undone.js';
import { readPreamble } from './preamble.js';
import { withSoleUse } from './typeorm-sole-use.js';

/** Writes on the raw connection under the caller's transaction, so that the app's query log sees no payload. */
export class TypeOrmConnections {
  private readonly verified = new WeakSet<object>();
  private preamble = '';

  constructor(
    private readonly own: Driver,
    private readonly basics: () => Pick<Link, 'spelling' | 'maxPacketBytes'>,
  ) {}

  async borrow<T>({ manager }: TypeOrmCaller, work: (session: Session) => Promise<T>): Promise<T> {
    const runner = manager.queryRunner!;
    await this.verify(runner);
    const connection = (await runner.connect()) as PoolConnection;
    return withSoleUse(connection, async () => {
      // A caller that catches our error and commits must not keep half a chain.
      await this.workOn(connection, (session) => session.run(sql`SAVEPOINT queuety`));
      try {
        return await this.workOn(connection, work);
      } catch (error) {
        await this.workOn(connection, (session) => session.run(sql`ROLLBACK TO queuety`)).catch(() => {
          // After a deadlock the savepoint is gone, with all the rest of the transaction.
          if (error instanceof DatabaseException) throw new TransactionUndone(error);
        });
        throw error;
      }
    });
  }

  private workOn<T>(connection: PoolConnection, work: (session: Session) => Promise<T>): Promise<T> {
    return new MysqlSession({
      ...this.basics(),
      statementsPerPacket: 1,
      send: (statements) =>
        send(
          connection,
          statements.map((text) => this.preamble + text),
          PLAIN_ROWS,
        ).catch((error: unknown) => {
          throw fromMysqlError(error, "The transaction's database");
        }),
    }).perform(work);
  }

  private async verify(runner: QueryRunner): Promise<void> {
    const dataSource = runner.connection;
    if (this.verified.has(dataSource)) return;
    const isServer = ['mysql', 'mariadb'].includes(dataSource.options.type);
    if (isServer && !isMysql2(await runner.connect())) {
      throw new InvalidInputException(
        "inTransaction needs a DataSource that uses the mysql2 package. Set connectorPackage: 'mysql2'.",
      );
    }
    if (!isServer || !(await this.isOurDatabase(runner))) throw otherDatabase(this.own, 'manager');
    this.preamble = await readPreamble(this.own);
    this.verified.add(dataSource);
  }

  private async isOurDatabase(runner: QueryRunner): Promise<boolean> {
    const theirs = await this.workOn(await runner.connect(), identifyMysql).catch((error: unknown) => {
      if (!(error instanceof MissingTableException)) throw error;
    });
    return theirs === (await this.own.session(identifyMysql));
  }
}
