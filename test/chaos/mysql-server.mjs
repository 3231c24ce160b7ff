import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createConnection } from 'mysql2/promise';
import { dbServer, endIfRunning, freePort } from './db-server.mjs';
import { PASSWORD } from './settings.mjs';

const HOSTILE = [
  '--auto-increment-increment=7',
  '--innodb-autoinc-lock-mode=2',
  '--default-time-zone=-03:00',
  '--character-set-server=latin1',
  '--sql-mode=ANSI_QUOTES,ONLY_FULL_GROUP_BY,NO_BACKSLASH_ESCAPES',
  // MySQL has no such setting, and skips it for the prefix.
  '--loose-innodb-snapshot-isolation=ON',
];

const REPLICATION = {
  mariadb: {
    flags: ['--binlog-format=ROW'],
    position: 'SHOW MASTER STATUS',
    wait: 'MASTER_POS_WAIT',
    // A replica that follows by file position stops for good if its primary crashes while it sends a statement's rows.
    async follow(replica, primary) {
      const [{ gtid }] = await primary.query('SELECT @@gtid_binlog_pos AS gtid');
      await replica.query(`SET GLOBAL gtid_slave_pos = '${gtid}'`);
      await replica.query(`
        CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = ${primary.port}, MASTER_USER = 'root', MASTER_SSL = 0,
          MASTER_USE_GTID = slave_pos, MASTER_CONNECT_RETRY = 1`);
    },
  },
  mysql: {
    flags: [],
    position: 'SHOW BINARY LOG STATUS',
    wait: 'SOURCE_POS_WAIT',
    async follow(replica, primary) {
      const [{ File, Position }] = await primary.query(this.position);
      await replica.query(`
        CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = ${primary.port}, SOURCE_USER = 'root',
          SOURCE_LOG_FILE = '${File}', SOURCE_LOG_POS = ${Position}, SOURCE_AUTO_POSITION = 0,
          SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 1000`);
    },
  },
};

const CATCH_UP_SECONDS = 100;

/** One MariaDB or MySQL process, which can be a primary or a replica. */
export class MysqlServer {
  #starting;

  constructor({ engine, hostile, port }, folder, id) {
    Object.assign(this, { engine, port, folder: join(folder, `server-${id}`), words: REPLICATION[engine] });
    this.flags = [
      '--innodb-buffer-pool-size=256M',
      '--max-connections=500',
      `--server-id=${id}`,
      '--log-bin=binlog',
      '--relay-log=relay',
      ...this.words.flags,
      ...(hostile ? HOSTILE : []),
    ];
  }

  install() {
    return dbServer('install', this.engine);
  }

  async create() {
    this.port = await freePort(this.port);
    await this.start();
    // Not root, who may write to a read-only server.
    await this.query(`CREATE USER chaos@'127.0.0.1' IDENTIFIED BY '${PASSWORD}'`);
    await this.query(`GRANT ALL ON queuety.* TO chaos@'127.0.0.1'`);
  }

  urlOf(port) {
    // The proxy must read the statements, so there is no TLS, and MySQL then needs its key for the password.
    return `mysql://chaos:${PASSWORD}@127.0.0.1:${port}/queuety?allowPublicKeyRetrieval=true`;
  }

  setReadOnly(isReadOnly) {
    return this.query(`SET GLOBAL read_only = ${isReadOnly}`);
  }

  start() {
    return (this.#starting = dbServer('start', this.engine, this.folder, this.port, ...this.flags));
  }

  crash() {
    return dbServer('crash', this.folder);
  }

  async stop() {
    await this.#starting?.catch(() => {});
    await endIfRunning('stop', this.folder);
  }

  /** Both must hold the same data, and nobody may be writing. */
  async follow(primary) {
    // A replica is never crashed, and keeps up better without waiting for the disk.
    await this.query('SET GLOBAL read_only = ON, GLOBAL innodb_flush_log_at_trx_commit = 2');
    await this.words.follow(this, primary);
    await this.query('START REPLICA');
  }

  async catchUpWith(primary) {
    const [{ File, Position }] = await primary.query(this.words.position);
    const [{ events }] = await this.query(
      `SELECT ${this.words.wait}('${File}', ${Position}, ${CATCH_UP_SECONDS}) AS events`,
    );
    if (events === null || events < 0) throw new Error(`The replica in ${this.folder} did not catch up.`);
  }

  async stopFollowing() {
    await this.query('STOP REPLICA');
    await this.query('RESET REPLICA ALL');
  }

  async promote() {
    await this.query('SET GLOBAL read_only = OFF, GLOBAL innodb_flush_log_at_trx_commit = 1');
  }

  /** Ends the connections of Queuety's processes. Nothing commits afterwards. */
  async fence() {
    for (;;) {
      const clients = await this.query(
        "SELECT id AS id FROM information_schema.processlist WHERE user IN ('chaos', 'unauthenticated user')",
      );
      if (clients.length === 0) break;
      // One may have gone by itself.
      await Promise.allSettled(clients.map(({ id }) => this.query(`KILL ${id}`)));
      await sleep(20);
    }
    await this.query('SET GLOBAL read_only = ON');
  }

  async query(statement) {
    const connection = await createConnection({
      socketPath: join(this.folder, 'socket'),
      user: 'root',
      database: 'queuety',
      typeCast: (field, next) => (/BLOB|STRING/.test(field.type) ? field.string('utf8') : next()),
    });
    // A crash of the server also fails the query.
    connection.on('error', () => {});
    try {
      return (await connection.query(statement))[0];
    } finally {
      connection.destroy();
    }
  }
}
