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

  server(kind) {
    this.assertOpen();
    if (!this.#servers.has(kind)) this.#servers.set(kind, SERVERS[kind](this.#newFolder(), this));
    return this.#servers.get(kind);
  }

  async createDatabase(kind, options) {
    const { versions, pids, create } = await this.server(kind);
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
