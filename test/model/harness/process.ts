import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Queuety, QueuetyModule, type QueuetyOptions } from 'queuety';
import { unbindApp } from '../../../libs/queuety/src/dispatch/app-binding.js';
import { ENGINE } from '../../../libs/queuety/src/nest/tokens.js';
import { raw } from '../../../libs/queuety/src/db/sql.js';
import { latch } from '../../support/app.js';
import type { History, Moment } from '../history.js';

/** A process that uses the database this often while the time stands still is in an endless loop. */
const MOST_CALLS_PER_TICK = 1500;

const LOCK_RETRY_MS = 20;

export const never = () => new Promise<never>(() => {});

/**
 * A Nest app that stands for one process. This is the only file of the model test that reaches into Queuety: it gives
 * the app the simulated clock, and wraps its database driver to count the calls and to cut them off at a crash.
 */
export class Process {
  /** For the shard that is under test. */
  queuety!: Queuety;
  /** The one that Nest injects, which follows the running job's shard. */
  injected!: Queuety;
  state: 'running' | 'stopping' | 'stopped' | 'crashed' = 'running';
  endedAt: Moment | undefined;
  wasStopping = false;
  /** The uses of the database since the last tick. Claims and transactions are counted as writes. */
  calls = { reads: 0, writes: 0 };
  /** What the operating system would do at a crash, such as closing a connection. */
  readonly onCrash = new Set<() => unknown>();
  readonly crashed = latch();
  private app!: INestApplicationContext;
  private readonly callsUnderWay = new Set<Promise<unknown>>();
  private crashPoint: { writesLeft: number; when: 'before' | 'after' } | undefined;

  constructor(
    readonly name: string,
    private readonly history: History,
  ) {}

  get isDead() {
    return this.state === 'crashed';
  }

  async boot(options: QueuetyOptions, providers: any[], shard: string) {
    const { history } = this;
    const hookIn = {
      provide: 'simulation',
      inject: [ENGINE],
      useFactory: (engine) => this.hookInto(engine),
    };
    // Nest has one logger for all apps, so a line may be any process's.
    const note = (message) => history.noteLog(String(message).replace(/^\[\w+\] /, ''));
    this.app = await NestFactory.createApplicationContext(
      { module: class App {}, imports: [QueuetyModule.forRoot(options)], providers: [hookIn, ...providers] },
      { abortOnError: false, logger: { log() {}, warn: note, error: note } },
    );
    this.injected = this.app.get(Queuety);
    this.queuety = this.injected.shard(shard);
    this.queuety.events$.subscribe((event) => this.isDead || history.noteEvent(this, event));
    return this;
  }

  /** A graceful shutdown. It goes on while the time moves. */
  async stop() {
    this.state = 'stopping';
    this.history.shutdowns.push(this.history.note(`${this.name} shuts down`));
    await this.app.close();
    if (this.isDead) return;
    this.state = 'stopped';
    this.endedAt = this.history.note(`${this.name} has stopped`);
  }

  /** From now on no call reaches the database and none is answered, so the process never does anything again. */
  crash() {
    if (this.isDead || this.state === 'stopped') return;
    this.wasStopping = this.state === 'stopping';
    this.state = 'crashed';
    this.history.noteCrash(this);
    this.crashed.open();
    const cleanUp = async () => {
      await Promise.allSettled(this.callsUnderWay);
      for (const action of [...this.onCrash].toReversed()) await action();
    };
    void this.history.time.holdFor(cleanUp());
  }

  /** Crashes at a later write: before it is sent, or after its commit and before the process hears of that. */
  crashAtWrite(writesLeft: number, when: 'before' | 'after') {
    this.crashPoint = { writesLeft, when };
  }

  callOffCrash() {
    this.crashPoint = undefined;
  }

  /** Every use of a database by this process goes through here. */
  async use<T>(call: () => Promise<T>, kind: 'reads' | 'writes' = 'reads'): Promise<T> {
    const point =
      kind === 'writes' && this.crashPoint && --this.crashPoint.writesLeft === 0 && this.crashPoint;
    if (point && point.when === 'before') this.crash();
    if (++this.calls[kind] > MOST_CALLS_PER_TICK && !this.isDead) {
      this.history.abort(`${this.name} spins: ${MOST_CALLS_PER_TICK} ${kind} without a pause.`);
      this.crash();
    }
    if (this.isDead) return never();
    const reply = this.history.time.holdFor(call());
    this.callsUnderWay.add(reply);
    await reply.catch(() => {});
    this.callsUnderWay.delete(reply);
    if (point) this.crash();
    return this.isDead ? never() : reply;
  }

  private async hookInto(engine) {
    const { time } = this.history;
    engine.clock.now = () => time.now;
    Object.defineProperty(engine.clock, 'offsetMs', { get: () => time.epochMs });
    for (const shard of engine.shards) await this.hookIntoShard(shard);
    this.onCrash.add(() => unbindApp(engine));
  }

  private async hookIntoShard(shard) {
    const { time } = this.history;
    const driver = await shard.store.driver();
    // The time in a statement is the database's plus the clock's offset. This leaves only the offset.
    time.replace(driver.dialect, 'now', '0');

    // A crash here never loses the machine's memory, so waiting for the disk would only cost time.
    if (driver.description.startsWith('SQLite'))
      await driver.session((session) => session.run(raw('PRAGMA synchronous = OFF')));

    const wrap = (owner, method: string, kind?: 'writes') => {
      const original = owner[method].bind(owner);
      owner[method] = (...args) => this.use(() => original(...args), kind);
      return original;
    };
    // SQLite's driver builds its other calls on `session`, and those must be able to end after a crash.
    const outer = Object.create(driver);
    for (const method of ['session', 'absent', 'transaction', 'inOneTrip', 'together'])
      outer[method] = driver[method].bind(driver);
    // Work in the app's transaction may wait for a read on another connection, which a crash leaves unanswered.
    const borrow = shard.store.borrow.bind(shard.store);
    shard.store.borrow = (work, runIn) =>
      borrow(work, (_outer, run) =>
        this.use(() => Promise.race([runIn(driver, run), this.crashed.opened]), 'writes'),
      );
    for (const method of ['session', 'absent']) wrap(outer, method);
    for (const method of ['transaction', 'inOneTrip', 'together']) wrap(outer, method, 'writes');
    if (driver.plainSession) {
      outer.plainSession = driver.plainSession.bind(driver);
      wrap(outer, 'plainSession');
    }
    if (driver.watchTurns) {
      outer.watchTurns = (byLease) => {
        const turns = driver.watchTurns(byLease);
        for (const method of ['take', 'giveUp']) wrap(turns, method);
        // MySQL would block on the lock in real time. Here the worker asks for the lock again and again instead.
        if (!driver.channel) turns.wait = () => time.sleep(LOCK_RETRY_MS);
        return turns;
      };
    }
    if (driver.channel) wrap(driver.channel, 'send');
    outer.presence = (workerId: number) => {
      const presence = driver.presence(workerId);
      wrap(presence, 'use');
      // A worker that crashes late in its shutdown has released its presence already.
      const release = presence.release.bind(presence);
      presence.release = () => (this.onCrash.delete(release), release());
      wrap(presence, 'release');
      this.onCrash.add(release);
      return presence;
    };
    // Behind a pooler, a thread sends pulses in real time until its socket closes.
    outer.relay = async (statement, newSocket) => {
      const closingAtCrash = () => {
        const socket = newSocket();
        this.onCrash.add(() => socket.destroy());
        return socket;
      };
      const { writer, run } = await this.use<any>(() => driver.relay(statement, closingAtCrash));
      return { writer, run: () => this.use(run) };
    };
    shard.store.opening = Promise.resolve(outer);
    // A connection that is still being made is closed only by a timer.
    const close = () => time.holdBrieflyFor(driver.close());
    outer.close = () => (this.isDead ? never() : (this.onCrash.delete(close), close()));
    this.onCrash.add(close);
    // Takes away the app's signal listeners, which would outlive it in this process.
    this.onCrash.add(() => shard.events$.complete());
  }
}
