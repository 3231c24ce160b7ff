import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { MysqlServer } from './mysql-server.mjs';
import { PostgresServer } from './postgres-server.mjs';

export function serverFor(options, folder, id) {
  return new (options.engine === 'postgres' ? PostgresServer : MysqlServer)(options, folder, id);
}

/** A primary and its replica, behind one address. */
class ServerPair {
  isServer = true;
  #isFailingOver = false;

  constructor(options, folder) {
    this.primary = serverFor(options, folder, 1);
    this.replica = serverFor({ ...options, port: 0 }, folder, 2);
  }

  /** Where new connections go. During a failover there is no such place. */
  get port() {
    return this.#isFailingOver ? undefined : this.primary.port;
  }

  async create() {
    await this.primary.install();
    await Promise.all([this.primary.create(), this.replica.create()]);
    await this.replica.follow(this.primary);
  }

  urlThrough(proxy) {
    return this.primary.urlOf(proxy.port);
  }

  /** The two swap roles. `meanwhile` runs when neither takes writes, and must leave the replica following nobody. */
  async failOver(meanwhile) {
    const { primary, replica } = this;
    this.#isFailingOver = true;
    await primary.fence();
    await meanwhile();
    await replica.promote();
    Object.assign(this, { primary: replica, replica: primary });
    this.#isFailingOver = false;
  }

  async stop() {
    await Promise.all([this.replica.stop(), this.primary.stop()]);
  }

  query(statement) {
    return this.primary.query(statement);
  }
}

class SqliteFile {
  isServer = false;

  constructor(folder) {
    this.file = join(folder, 'jobs.sqlite');
  }

  async create() {}

  async stop() {}

  urlThrough() {
    return `sqlite:${this.file}`;
  }

  async query(statement) {
    const database = new DatabaseSync(this.file, { timeout: 1000 });
    try {
      return database.prepare(statement).all();
    } finally {
      database.close();
    }
  }
}

export function databaseFor(options, folder) {
  return options.engine === 'sqlite' ? new SqliteFile(folder) : new ServerPair(options, folder);
}
