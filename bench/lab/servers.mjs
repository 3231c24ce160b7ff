// Each server gives its versions, its process ids, empty databases, and a way to stop. All listen on loopback only.
// A database has a URL, reads the server's own counters, and can be dropped.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { until } from '../time.mjs';
import { aptInstall, command, freePort, inProject } from './commands.mjs';

const SCRIPT = inProject('scripts/db-server');
const MAX_CONNECTIONS = 300;

const versionIn = (text) => /\d+(\.\d+)+/.exec(text)[0];

const pidIn = (folder) => Number(readFileSync(join(folder, 'pid'), 'utf8'));

const startWithScript = async (kind, folder, ...flags) =>
  command(SCRIPT, ['start', kind, folder, `${await freePort()}`, ...flags]);

async function queryMysql(url, statement) {
  const connection = await mysql.createConnection(url);
  return (await connection.query(statement).finally(() => connection.end()))[0];
}

async function startMysql(kind, name, folder, flags) {
  const common = ['--innodb-flush-log-at-trx-commit=1', `--max-connections=${MAX_CONNECTIONS}`];
  const url = await startWithScript(kind, folder, ...common, ...flags);
  const admin = mysql.createPool(url);
  const rowsOf = async (statement) => (await admin.query(statement))[0];
  return {
    versions: { [name]: versionIn((await rowsOf('SELECT VERSION() AS version'))[0].version) },
    pids: [pidIn(folder)],
    async create(database) {
      await admin.query(`CREATE DATABASE ${database}`);
      let readings = 0;
      return {
        url: new URL(database, url).href,
        countConnections: async () =>
          (await rowsOf('SHOW PROCESSLIST')).filter(({ db }) => db === database).length,
        // Reading the counter is a statement too.
        countStatements: async () =>
          (await rowsOf("SHOW GLOBAL STATUS LIKE 'Questions'"))[0].Value - ++readings,
        query: (statement) => queryMysql(new URL(database, url).href, statement),
        numbers: (from, to) => `seq_${from}_to_${to}`,
        settle: () => admin.query(`ANALYZE TABLE ${database}.queuety_jobs`),
        sizeOfJobs: async () => statSync(join(folder, 'data', database, 'queuety_jobs.ibd')).size,
        drop: () => admin.query(`DROP DATABASE ${database}`),
      };
    },
    async stop() {
      await command(SCRIPT, ['crash', folder]);
      await admin.end().catch(() => {});
    },
  };
}

/** The connection is closed at once, so that it is no part of what the server is measured doing. */
async function queryPostgres(url, statement) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(statement).finally(() => client.end())).rows;
}

async function startPostgres(folder) {
  const serverUrl = await startWithScript('postgres', folder, '-c', `max_connections=${MAX_CONNECTIONS}`);
  const admin = (statement) => queryPostgres(serverUrl, statement);
  return {
    versions: { PostgreSQL: versionIn((await admin('SELECT version()'))[0].version) },
    pids: [pidIn(folder)],
    port: new URL(serverUrl).port,
    async create(database, { countsStatements }) {
      const url = new URL(database, serverUrl).href;
      await admin(`CREATE DATABASE ${database}`);
      const query = (statement) => queryPostgres(`${url}?options=-c search_path=queuety`, statement);
      // pg_stat_statements would miss the statements that fail, such as a wait for a lock that times out.
      if (countsStatements) await admin(`ALTER DATABASE ${database} SET log_statement = 'all'`);
      return {
        url,
        countConnections: async () =>
          (
            await admin(
              `SELECT 1 FROM pg_stat_activity WHERE datname = '${database}' AND usename IS NOT NULL`,
            )
          ).length,
        // This reaches the connections that are open already, and lasts as long as the server.
        async startCountingStatements() {
          await admin("ALTER SYSTEM SET log_statement = 'all'");
          await admin('SELECT pg_reload_conf()');
          const isOn = async () => (await admin('SHOW log_statement'))[0].log_statement === 'all';
          await until('the log of statements', isOn, 10);
        },
        countStatements: () =>
          readFileSync(join(folder, 'log'), 'utf8').match(/ LOG: {2}(statement:|execute )/g).length,
        analyse: () => queryPostgres(url, 'VACUUM ANALYZE'),
        query,
        numbers: (from, to) => `generate_series(${from}::bigint, ${to}) AS seq`,
        // On a real server, autovacuum and the checkpoints would have kept pace with the jobs.
        settle: () => query('VACUUM ANALYZE').then(() => query('CHECKPOINT')),
        sizeOfJobs: async () =>
          Number((await query("SELECT pg_total_relation_size('queuety_jobs') AS size"))[0].size),
        drop: () => admin(`DROP DATABASE ${database} WITH (FORCE)`),
      };
    },
    stop: () => command(SCRIPT, ['stop', folder]),
  };
}

/** The pooler's processor time counts as the server's. */
async function startPgbouncer(folder, site) {
  const postgres = await site.server('postgres');
  const url = await startWithScript('pgbouncer', folder, postgres.port);
  await until('PgBouncer', () => existsSync(join(folder, 'pid')), 10);
  return {
    versions: { ...postgres.versions, PgBouncer: versionIn(await command('pgbouncer', ['--version'])) },
    pids: [...postgres.pids, pidIn(folder)],
    create: async (database, options) => ({
      ...(await postgres.create(database, options)),
      url: new URL(database, url).href,
    }),
    stop: () => command(SCRIPT, ['crash', folder]),
  };
}

async function startRedis(folder) {
  if (!existsSync('/usr/bin/redis-server')) await aptInstall('redis-server');
  const port = `${await freePort()}`;
  const args = ['--bind', '127.0.0.1', '--port', port, '--dir', folder, '--save', '', '--appendonly', 'no'];
  const server = spawn('redis-server', args, { stdio: 'ignore', detached: true });
  const exited = once(server, 'exit');
  const ask = (...words) => command('redis-cli', ['-h', '127.0.0.1', '-p', port, ...words]);
  await until('Redis', () => server.exitCode !== null || ask('ping').catch(() => false), 50);
  if (server.exitCode !== null) throw new Error('Redis did not start.');
  return {
    versions: { Redis: versionIn(await command('redis-server', ['--version'])) },
    pids: [server.pid],
    create: () => ({
      url: `redis://127.0.0.1:${port}`,
      // The list includes the connection that asks for it.
      countConnections: async () => (await ask('client', 'list')).split('\n').length - 1,
      drop: () => ask('flushall'),
    }),
    async stop() {
      server.kill('SIGKILL');
      await exited;
    },
  };
}

export const SERVERS = {
  postgres: startPostgres,
  pgbouncer: startPgbouncer,
  mariadb: (folder) => startMysql('mariadb', 'MariaDB', folder, []),
  mysql: (folder) => startMysql('mysql', 'MySQL', folder, ['--log-bin', '--sync-binlog=1']),
  redis: startRedis,
};
