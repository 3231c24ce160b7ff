import type { Clock } from '../../core/clock.js';
import { hasFault } from '../../core/exceptions.js';
import type {
  Driver,
  Presence,
  Relay,
  RelaySocket,
  ServerLink,
  TransactionOptions,
  TurnsByLease,
  WatchTurns,
  Work,
} from '../driver.js';
import { Pool, poolLimits } from '../server/pool.js';
import { Presences } from '../server/presences.js';
import type { ServerOptions } from '../server/server-options.js';
import { raw, type Spelling, spellingOf, type Sql, sql } from '../sql.js';
import type { Table } from '../table.js';
import { changeSchema } from './change-schema.js';
import { LockedTurns } from './locked-turns.js';
import { MysqlConnector } from './mysql-connector.js';
import { mysqlDialect, mysqlLiteral } from './mysql-dialect.js';
import { findUnlocked, lockNamesOf, namedLocks } from './mysql-locks.js';
import { MysqlSession } from './mysql-session.js';
import type { OwnConnection } from './own-connection.js';
import type { ServerFacts } from './server-facts.js';

const RESET_IDLE_LIMIT = 'SET SESSION wait_timeout = DEFAULT, net_write_timeout = DEFAULT';

export class MysqlDriver implements Driver {
  readonly dialect = mysqlDialect;
  readonly description: string;
  private readonly maxPacketBytes: number;
  private readonly lockName: (workerId: number) => string;
  private readonly presences: Presences<OwnConnection>;

  private constructor(
    private readonly connector: MysqlConnector,
    private readonly pool: Pool<OwnConnection>,
    private readonly server: ServerFacts,
    private readonly prefix: string,
    private readonly clock: Clock,
  ) {
    this.description = server.description;
    this.maxPacketBytes = server.maxPacketBytes;
    this.lockName = lockNamesOf(server.databaseId, prefix);
    this.presences = new Presences(
      pool,
      namedLocks((connection, work) => this.workOn(connection, work), this.lockName),
    );
  }

  static async open(
    options: ServerOptions,
    prefix: string,
    clock: Clock,
    tables: readonly Pick<Table<unknown>, 'toEntity'>[],
  ): Promise<MysqlDriver> {
    const entities = tables.map((table) => table.toEntity(mysqlDialect, prefix));
    const connector = await MysqlConnector.open(options, entities);
    try {
      const server = await connector.meetServer();
      const pool = new Pool(connector, poolLimits(options.pool, server.maxAccountConnections));
      return new MysqlDriver(connector, pool, server, prefix, clock);
    } catch (error) {
      await connector.close();
      throw error;
    }
  }

  get maxTextBytes(): number {
    // Text may travel as hex, beside the rest of its statement.
    return Math.floor(this.maxPacketBytes * 0.45);
  }

  changeSchema(plan: Work<string[]>): Promise<void> {
    return this.pool.use((connection) =>
      changeSchema(
        (statement) => connection.sendSlow(statement),
        () => this.workOn(connection, plan),
      ).catch((error: unknown) => {
        connection.destroy();
        throw error;
      }),
    );
  }

  session<T>(work: Work<T>): Promise<T> {
    return this.pool.use((connection) => this.workOn(connection, work));
  }

  transaction<T>(work: Work<T>, { idleSeconds }: TransactionOptions): Promise<T> {
    return this.rollingBack(async (session) => {
      // A frozen worker neither sends nor reads, and the server may be waiting for either.
      session.defer(sql`SET SESSION wait_timeout = ${idleSeconds}, net_write_timeout = ${idleSeconds}`);
      session.defer(raw('START TRANSACTION'));
      const result = await work(session);
      session.defer(raw('COMMIT'));
      session.defer(raw(RESET_IDLE_LIMIT));
      return result;
    });
  }

  inOneTrip<T>(work: Work<T>): Promise<T> {
    return this.rollingBack(work);
  }

  together<T>(work: Work<T>): Promise<T> {
    return this.rollingBack((session) => {
      session.defer(raw('START TRANSACTION'));
      const result = work(session);
      session.defer(raw('COMMIT'));
      return result;
    });
  }

  serverLink(): ServerLink {
    return { engine: 'mysql', ...this.linkBasics() };
  }

  watchTurns(byLease: TurnsByLease): WatchTurns {
    const tables = [this.server.databaseId, this.prefix.toLowerCase()];
    return new LockedTurns(
      this.pool,
      tables,
      byLease((work) => this.session(work)),
    );
  }

  presence(workerId: number): Presence {
    return this.presences.of(workerId);
  }

  relay(statement: Sql, newSocket: () => RelaySocket): Promise<Relay> {
    return this.connector.relay(statement.spell(this.linkBasics().spelling), newSocket);
  }

  absent(workerIds: number[]): Promise<number[]> {
    return this.session((session) => findUnlocked(session, this.lockName, workerIds));
  }

  absentOlder(workerIds: number[]): Promise<number[]> {
    return this.session((session) => findUnlocked(session, (id) => `queuety:worker:${id}`, workerIds));
  }

  close(): Promise<void> {
    return this.pool.close();
  }

  private rollingBack<T>(work: Work<T>): Promise<T> {
    return this.pool.use((connection) =>
      this.workOn(connection, work).catch(async (error: unknown) => {
        if (!hasFault(error, 'unavailable'))
          await connection.send(['ROLLBACK', RESET_IDLE_LIMIT]).catch(() => connection.destroy());
        throw error;
      }),
    );
  }

  private linkBasics(): { spelling: Spelling; maxPacketBytes: number } {
    const { dialect, prefix, maxPacketBytes } = this;
    return {
      spelling: { ...spellingOf(dialect, prefix, this.clock), text: mysqlLiteral },
      maxPacketBytes,
    };
  }

  private workOn<T>(connection: OwnConnection, work: Work<T>): Promise<T> {
    const { spelling, maxPacketBytes } = this.linkBasics();
    return new MysqlSession({
      spelling,
      maxPacketBytes,
      statementsPerPacket: 200,
      send: (statements) => connection.send(statements),
      find: (entity) => connection.find(entity),
    }).perform(work);
  }
}
