// Each server gives its version, empty databases, and a way to stop. All listen on loopback only.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { mysql } from '../mysql2.mjs';
import { until } from '../time.mjs';
import { aptInstall, command, freePort, inProject } from './commands.mjs';

const SCRIPT = inProject('scripts/db-server');

const versionIn = (text) => /\d+(\.\d+)+/.exec(text)[0];

async function startMysql(kind, name, folder, flags) {
  const durable = '--innodb-flush-log-at-trx-commit=1';
  const url = await command(SCRIPT, ['start', kind, folder, `${await freePort()}`, durable, ...flags]);
  const admin = mysql.createPool(url);
  const [[{ version }]] = await admin.query('SELECT VERSION() AS version');
  return {
    versions: { [name]: versionIn(version) },
    async create(database) {
      await admin.query(`CREATE DATABASE ${database}`);
      return { url: new URL(database, url).href, drop: () => admin.query(`DROP DATABASE ${database}`) };
    },
    async stop() {
      await command(SCRIPT, ['crash', folder]);
      await admin.end().catch(() => {});
    },
  };
}

async function startRedis(folder, flags) {
  if (!existsSync('/usr/bin/redis-server')) await aptInstall('redis-server');
  const port = `${await freePort()}`;
  const args = ['--bind', '127.0.0.1', '--port', port, '--dir', folder, '--save', '', ...flags];
  const server = spawn('redis-server', args, { stdio: 'ignore', detached: true });
  const exited = once(server, 'exit');
  const ask = (word) => command('redis-cli', ['-h', '127.0.0.1', '-p', port, word]);
  await until('Redis', () => server.exitCode !== null || ask('ping').catch(() => false), 50);
  if (server.exitCode !== null) throw new Error('Redis did not start.');
  return {
    versions: { Redis: versionIn(await command('redis-server', ['--version'])) },
    create: () => ({ url: `redis://127.0.0.1:${port}`, drop: () => ask('flushall') }),
    async stop() {
      server.kill('SIGKILL');
      await exited;
    },
  };
}

async function startPostgresql(folder) {
  const url = await command(SCRIPT, ['start', 'postgres', folder, `${await freePort()}`]);
  const admin = new pg.Pool({ connectionString: url }).on('error', () => {});
  const { rows } = await admin.query('SELECT version()');
  return {
    versions: { PostgreSQL: versionIn(rows[0].version) },
    async create(database) {
      await admin.query(`CREATE DATABASE ${database}`);
      return {
        url: new URL(database, url).href,
        drop: () => admin.query(`DROP DATABASE ${database} WITH (FORCE)`),
      };
    },
    async stop() {
      await command(SCRIPT, ['stop', folder]);
      await admin.end();
    },
  };
}

async function startSqlite(folder) {
  const { DatabaseSync } = await import('@photostructure/sqlite');
  return {
    versions: {
      SQLite: new DatabaseSync(':memory:').prepare('SELECT sqlite_version() AS version').get().version,
    },
    create(database) {
      const own = mkdtempSync(join(folder, database));
      return { url: `sqlite:${join(own, 'jobs.sqlite')}`, drop: () => rmSync(own, { recursive: true }) };
    },
    stop() {},
  };
}

export const SERVERS = {
  mariadb: (folder) => startMysql('mariadb', 'MariaDB', folder, []),
  mysql: (folder) => startMysql('mysql', 'MySQL', folder, ['--log-bin', '--sync-binlog=1']),
  sqlite: startSqlite,
  redis: (folder) => startRedis(folder, ['--appendonly', 'no']),
  durableRedis: (folder) => startRedis(folder, ['--appendonly', 'yes', '--appendfsync', 'always']),
  postgresql: startPostgresql,
};
