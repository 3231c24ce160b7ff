import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { compileLink } from './link.mjs';
import { SERVERS } from './servers.mjs';

// Not /tmp, which Debian keeps in memory, where a durable commit would cost nothing.
const DISK = process.env.TMPDIR ?? '/var/tmp';

/** The servers and processes of one run. A server starts when it is first needed. */
export class Site {
  versions = {};
  isClosed = false;
  processes = new Set();
  #servers = new Map();
  /** The database with a long history on each kind of server. Filling takes minutes, so all rounds share it. */
  histories = new Map();
  #folders = [];
  #databases = 0;
  #linkProgram;
  #closing;

  server(kind, key = kind) {
    this.assertOpen();
    if (!this.#servers.has(key)) this.#servers.set(key, SERVERS[kind](this.#newFolder(), this));
    return this.#servers.get(key);
  }

  /** Starts a further server for this database alone. Dropping the database stops the server. */
  async createDatabaseOnOwnServer(kind) {
    const key = Symbol(kind);
    const drop = async () => {
      await (await this.#servers.get(key)).stop();
      this.#servers.delete(key);
    };
    return { ...(await this.createDatabase(kind, {}, key)), drop };
  }

  async createDatabase(kind, options, serverKey) {
    const { versions, pids, create } = await this.server(kind, serverKey);
    Object.assign(this.versions, versions);
    return { ...(await create(`bench_${++this.#databases}`, options)), serverPids: pids };
  }

  linkProgram() {
    this.assertOpen();
    return (this.#linkProgram ??= compileLink(this.#newFolder()));
  }

  #newFolder() {
    this.#folders.push(mkdtempSync(join(DISK, 'queuety-bench-')));
    return this.#folders.at(-1);
  }

  assertOpen() {
    if (this.isClosed) throw new Error('The benchmark is stopping.');
  }

  close() {
    this.isClosed = true;
    return (this.#closing ??= this.#stopEverything());
  }

  async #stopEverything() {
    for (const child of this.processes) child.kill('SIGKILL');
    const starts = await Promise.allSettled(this.#servers.values());
    const stops = await Promise.allSettled(starts.map(({ value }) => value?.stop()));
    for (const { reason } of stops) if (reason) console.error(reason.message);
    for (const folder of this.#folders) rmSync(folder, { recursive: true, force: true });
  }
}
