import { chmodSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { dbServer, endIfRunning, freePort, run } from './db-server.mjs';
import { PASSWORD } from './settings.mjs';

const SETTINGS = ['shared_buffers=256MB', 'max_connections=300', 'wal_keep_size=2GB'];
const HOSTILE = [
  'default_transaction_isolation=serializable',
  'standard_conforming_strings=off',
  'timezone=America/Sao_Paulo',
];
const CATCH_UP_MS = 100_000;

const NUMBERS = [pg.types.builtins.INT8, pg.types.builtins.NUMERIC];
const types = { getTypeParser: (oid) => (NUMBERS.includes(oid) ? Number : pg.types.getTypeParser(oid)) };

/** One PostgreSQL server, which can be a primary or a standby. With `pooled`, a PgBouncer stands before it. */
export class PostgresServer {
  #starting;

  constructor({ hostile, pooled, port }, folder, id) {
    Object.assign(this, {
      pooled,
      port,
      folder: join(folder, `server-${id}`),
      poolerFolder: join(folder, `pooler-${id}`),
    });
    this.flags = [...SETTINGS, ...(hostile ? HOSTILE : [])].flatMap((setting) => ['-c', setting]);
    chmodSync(folder, 0o755);
    mkdirSync(this.folder);
    // The server logs failed statements, so its log is checked for payloads too.
    symlinkSync(join(this.folder, 'log'), `${this.folder}.log`);
  }

  install() {
    return dbServer('install', this.pooled ? 'pgbouncer' : 'postgres');
  }

  async create() {
    this.port = await freePort(this.port);
    this.serverPort = this.pooled ? await freePort() : this.port;
    await this.start();
    await this.query(`CREATE ROLE chaos LOGIN PASSWORD '${PASSWORD}'; ALTER DATABASE queuety OWNER TO chaos`);
    await this.#startPooler();
  }

  urlOf(port) {
    return `postgres://chaos:${PASSWORD}@127.0.0.1:${port}/queuety`;
  }

  start() {
    return (this.#starting = dbServer('start', 'postgres', this.folder, this.serverPort, ...this.flags));
  }

  crash() {
    return dbServer('crash', this.folder);
  }

  async stop() {
    await this.#starting?.catch(() => {});
    await endIfRunning('crash', this.poolerFolder);
    await endIfRunning('stop', this.folder);
  }

  setReadOnly(isReadOnly) {
    return this.#configure('default_transaction_read_only', isReadOnly);
  }

  /** Starts again from a copy of the other server. */
  async follow(primary) {
    const data = join(this.folder, 'data');
    await this.stop();
    rmSync(data, { recursive: true });
    const copy = `-h 127.0.0.1 -p ${primary.serverPort} -U postgres --write-recovery-conf --checkpoint=fast --no-sync`;
    // An older pg_basebackup refuses a newer server.
    const program = join(process.env.QUEUETY_POSTGRES_BIN ?? '', 'pg_basebackup');
    await run('runuser', ['-u', 'postgres', '--', program, '-D', data, ...copy.split(' ')], {
      cwd: this.folder,
    });
    await this.start();
  }

  async catchUpWith(primary) {
    const [{ position }] = await primary.query('SELECT pg_current_wal_lsn() AS position');
    await this.#until(`pg_last_wal_replay_lsn() >= '${position}'`);
  }

  /** Returns when it has applied all that it received. A record that arrived in part is never applied. */
  async stopFollowing() {
    await this.#configure('primary_conninfo', '');
    await this.#until(`
      NOT EXISTS (SELECT 1 FROM pg_stat_wal_receiver)
      AND EXISTS (SELECT 1 FROM pg_stat_activity WHERE backend_type = 'startup' AND wait_event = 'RecoveryRetrieveRetryInterval')`);
  }

  async promote() {
    await this.query('SELECT pg_promote()');
    await this.#startPooler();
  }

  /** Ends the sessions of Queuety's processes. Their proxies let no login through, so nothing commits afterwards. */
  async fence() {
    await endIfRunning('crash', this.poolerFolder);
    const endClients = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'chaos'";
    // A connection that is just being made shows only a moment later.
    for (let quiet = 0; quiet < 3; await sleep(50))
      quiet = (await this.query(endClients)).length > 0 ? 0 : quiet + 1;
  }

  async query(statement) {
    const client = new pg.Client({
      host: this.folder,
      port: this.serverPort,
      user: 'postgres',
      database: 'queuety',
      types,
      options: '-c default_transaction_isolation=read\\ committed -c search_path=public,queuety',
    });
    // A crash of the server also fails the query.
    await client.on('error', () => {}).connect();
    try {
      return (await client.query(statement.replace(/ AS ([a-z]+[A-Z]\w*)/g, ' AS "$1"'))).rows;
    } finally {
      await client.end();
    }
  }

  async #startPooler() {
    if (this.pooled) await dbServer('start', 'pgbouncer', this.poolerFolder, this.port, this.serverPort);
  }

  async #configure(name, value) {
    await this.query(`ALTER SYSTEM SET ${name} = '${value}'`);
    await this.query('SELECT pg_reload_conf()');
  }

  async #until(condition) {
    const deadline = Date.now() + CATCH_UP_MS;
    while (!(await this.query(`SELECT ${condition} AS holds`))[0].holds) {
      if (Date.now() > deadline) throw new Error(`The standby in ${this.folder} never reached: ${condition}`);
      await sleep(20);
    }
  }
}
