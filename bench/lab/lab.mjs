import { fork } from 'node:child_process';
import { once } from 'node:events';
import { freePort, inProject } from './commands.mjs';
import { ENDED_JOBS, fillHistory, forgetWorkers } from './history.mjs';
import { spawnLink, untilListening } from './link.mjs';
import { NODE } from './peer-packages.mjs';

const ROUND_TRIP_MS = 1;

// V8 collects all garbage a few times in the seconds after a process starts. That would count as an idle worker's cost.
const NODE_FLAGS = ['--no-memory-reducer'];

/** What one contender works with in one round. All that it asks for is ended or dropped when the round is over. */
export class Lab {
  #processes = [];
  #databases = [];

  constructor(site, contender, scale) {
    Object.assign(this, { site, contender, scale });
  }

  async close() {
    if (this.site.isClosed) return;
    // All at once, so that no worker lives to complain that its link has gone.
    await Promise.all(this.#processes.splice(0).map(({ child, exited }) => (child.kill('SIGKILL'), exited)));
    for (const { drop } of this.#databases.splice(0)) await drop();
  }

  /** Applies `--scale` to a count of jobs or of milliseconds. */
  scaled(amount) {
    return Math.ceil(amount * this.scale);
  }

  /** A database on the contender's server. It is empty, unless the contender `hasHistory`. */
  async database(options = {}) {
    if (this.contender.hasHistory) return this.#history();
    const database = await this.site.createDatabase(this.contender.server, options);
    this.#databases.push(database);
    return database;
  }

  /** An empty database on a server that nothing else uses, for meters that read a whole server. */
  async databaseOnOwnServer() {
    const database = await this.site.createDatabaseOnOwnServer(this.contender.server);
    this.#databases.push(database);
    return database;
  }

  /** Returns an address of the same database that is 1 ms further away, and the process that stands between. */
  async link(url) {
    const [program, port, address] = [await this.site.linkProgram(), await freePort(), new URL(url)];
    this.site.assertOpen();
    const child = spawnLink(program, { port, serverPort: address.port, roundTripMs: ROUND_TRIP_MS });
    this.#own(child);
    await untilListening(child, port);
    address.port = port;
    return { url: address.href, child };
  }

  /** Starts a process that loads the contender's product. `ask` runs a task of the agent folder in that process. */
  agent() {
    this.site.assertOpen();
    const child = fork(inProject('bench/agent/main.mjs'), {
      execPath: NODE,
      execArgv: NODE_FLAGS,
      env: { ...process.env, BENCH_PRODUCT: this.contender.product },
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      detached: true,
    });
    const death = this.#own(child).then((cause) => [{ error: `The process ended with ${cause}.` }]);
    const ask = async (task, options) => {
      // A send to a process that has ended fails, and `death` then says why.
      child.send({ task, options }, () => {});
      const [{ value, error }] = await Promise.race([once(child, 'message'), death]);
      if (error) throw new Error(`${task}: ${error}`);
      return value;
    };
    return { pid: child.pid, ask };
  }

  async #history() {
    const [{ histories }, { server }] = [this.site, this.contender];
    if (!histories.has(server)) {
      const database = await this.site.createDatabase(server, {});
      await this.agent().ask('connect', { url: database.url });
      histories.set(server, { ...database, ...(await fillHistory(database, this.scaled(ENDED_JOBS))) });
    }
    const database = histories.get(server);
    this.#databases.push({ drop: () => forgetWorkers(database) });
    return database;
  }

  #own(child) {
    const exited = once(child, 'exit').then(([code, signal]) => {
      this.site.processes.delete(child);
      return code ?? signal;
    });
    this.site.processes.add(child);
    this.#processes.push({ child, exited });
    return exited;
  }
}
