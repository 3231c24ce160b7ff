import { fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '../support/proxy.mjs';

const SIZES = { worker: 8, producer: 2 };
const RESTART_MS = 500;

/** The processes, each behind a proxy of its own. One that ends is replaced, as an orchestrator would. */
export class Fleet extends EventEmitter {
  #members = new Set();
  #keepers = [];
  #pids = new Set();
  #watcher;
  #started = 0;
  #isStopping = false;

  constructor(database, folder, trace) {
    super();
    Object.assign(this, { database, folder, trace });
  }

  /** `env` is added to each process's variables. */
  start(env) {
    this.env = env;
    for (const [role, size] of Object.entries(SIZES))
      for (let place = 0; place < size; place++) this.#keepers.push(this.#keepFilled(role));
  }

  get isComplete() {
    return Object.entries(SIZES).every(([role, size]) => this.ready(role).length === size);
  }

  /** The role `watcher` stands for the worker that last had the turn to watch for jobs. */
  ready(role) {
    if (role === 'watcher') return this.ready('worker').filter((member) => member === this.#watcher);
    return [...this.#members].filter((member) => member.role === role && member.isReady);
  }

  /** Sends a signal that ends the process, and waits for that. */
  end(member, signal) {
    member.endedBy = signal;
    member.child.kill(signal);
    return member.exited;
  }

  /** A process that is still booting holds nothing, and is killed. */
  async stop(signal) {
    this.#isStopping = true;
    for (const member of this.#members)
      this.end(member, member.role === 'worker' && member.isReady ? signal : 'SIGKILL');
    await Promise.all(this.#keepers);
  }

  async #keepFilled(role) {
    while (!this.#isStopping) {
      const proxy = this.database.isServer ? await startProxy(() => this.database.port) : undefined;
      const hasBooted = !this.#isStopping && (await this.#run(role, proxy));
      await proxy?.close();
      if (!hasBooted) await sleep(RESTART_MS);
    }
  }

  async #run(role, proxy) {
    const logName = `${role}-${++this.#started}.log`;
    const log = openSync(join(this.folder, logName), 'a');
    const child = fork(new URL(`${role}.mjs`, import.meta.url), {
      stdio: ['ignore', log, log, 'ipc'],
      execArgv: [],
      env: {
        ...this.env,
        NO_COLOR: '1',
        CHAOS_FOLDER: this.folder,
        QUEUETY_DATABASE_URL: this.database.urlThrough(proxy),
      },
    });
    closeSync(log);
    const exited = once(child, 'exit');
    // The checks know a process by its pid, and a long run can be given one twice. This one has done nothing yet.
    if (this.#pids.has(child.pid)) {
      child.kill('SIGKILL');
      await exited;
      return false;
    }
    this.#pids.add(child.pid);
    const member = { role, child, proxy, exited, isReady: false, busyUntil: 0, ordersOpen: 0 };
    child.on('message', (message) => {
      if (message === 'ready') member.isReady = true;
      else if (message === 'watching') this.#watcher = member;
      else this.emit('played', member, message);
    });
    this.#members.add(member);
    const [code, signal] = await exited;
    this.#members.delete(member);
    const { isReady, endedBy } = member;
    this.trace('exit', { pid: child.pid, role, logName, code, signal, isReady, endedBy });
    return isReady;
  }
}
