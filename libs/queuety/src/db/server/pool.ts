import { performance } from 'node:perf_hooks';
import { clearInterval, setInterval } from 'node:timers';
import { Semaphore } from 'async-mutex';
import { hasFault } from '../../core/exceptions.js';
import { afterSilence, CONNECT_TIMEOUT_MS, type Connection, type Connector, SILENCE } from './connection.js';

export interface PoolLimits {
  size: number;
  /** How long a connection may be unused before it is closed. The last connection is never closed. */
  idleMs?: number;
  maxIdle?: number;
}

interface Waiter<C> {
  resolve(connection: C): void;
  reject(error: unknown): void;
}

export const DEFAULT_POOL_SIZE = 16;

/** Unless told otherwise, half of an account's connections are left for the app. */
export function poolLimits(given: Partial<PoolLimits>, maxAccountConnections: number): PoolLimits {
  return { ...given, size: given.size ?? Math.min(DEFAULT_POOL_SIZE, Math.ceil(maxAccountConnections / 2)) };
}

const IDLE_MS = 10_000;
const SWEEP_MS = 500;
const BACK_OFF_MS = 5000;

/**
 * Lends connections, in the order of the calls. A driver's own pool fails a call when the server refuses one more
 * connection. Here the call waits for one that is open, and fails only if there is none.
 */
export class Pool<C extends Connection> {
  private readonly open = new Set<C>();
  /** A stack: the most recently used connection is lent first, so that spare connections reach their idle timeout. */
  private idle: { connection: C; since: number }[] = [];
  private readonly waiters = new Set<Waiter<C>>();
  private readonly opening = new Set<Promise<void>>();
  private readonly migrations: Semaphore;
  private isReserving = false;
  private reserved: C | undefined;
  private aside = 0;
  /** A smaller size, for a while after the server has refused a connection. */
  private backOff: { size: number; until: number; reason: unknown } | undefined;
  private stopWatch: (() => void) | undefined;
  private isClosed = false;
  private readonly sweeper = setInterval(() => this.sweep(), SWEEP_MS).unref();

  constructor(
    private readonly connector: Connector<C>,
    private readonly limits: PoolLimits,
  ) {
    this.migrations = new Semaphore(Math.ceil(limits.size / 2));
  }

  /**
   * Lets migrations use half of the connections, rounded up. A migration keeps its connection for a long time, so many
   * shards that migrate together would otherwise take all connections, and every other call would time out.
   */
  migrate<T>(migration: () => Promise<T>): Promise<T> {
    return this.migrations.runExclusive(migration);
  }

  /** Lends a connection for as long as `work` takes. */
  async use<T>(work: (connection: C) => Promise<T>): Promise<T> {
    const connection = await this.acquire();
    try {
      return await work(connection);
    } catch (error) {
      // After a failover, the pool would otherwise keep its connections to the demoted server.
      if (hasFault(error, 'unavailable')) connection.destroy();
      throw error;
    } finally {
      this.release(connection);
    }
  }

  async acquire(): Promise<C> {
    if (this.isClosed) throw this.closedError();
    for (let last; (last = this.idle.pop());) {
      if (last.connection.isOpen) return last.connection;
      this.forget(last.connection);
    }
    return new Promise((resolve, reject) => {
      this.waiters.add({ resolve, reject });
      if (this.waiters.size === 1) this.watchWaiters();
      this.grow();
    });
  }

  /** Takes in a connection that its connector has made. */
  adopt(connection: C): void {
    this.open.add(connection);
    connection.socket.once('close', () => this.forget(connection));
    this.release(connection);
  }

  release(connection: C): void {
    if (connection === this.reserved) this.reserved = undefined;
    if (!connection.isOpen || this.isClosed) return this.forget(connection);
    if (this.open.size > this.size) return this.retire(connection);
    const [waiter] = this.waiters;
    if (!waiter) return void this.idle.push({ connection, since: performance.now() });
    this.waiters.delete(waiter);
    this.watchWaiters();
    waiter.resolve(connection);
  }

  /**
   * Lets a caller keep its connection indefinitely, until it calls `release`. Returns false if the server allows no
   * second connection for the other calls.
   */
  async reserve(connection: C): Promise<boolean> {
    this.isReserving = true;
    if (this.open.size + this.opening.size < 2) this.addConnection();
    if (this.open.size < 2) await Promise.all(this.opening);
    this.isReserving = false;
    if (this.open.size >= 2) this.reserved = connection;
    return this.reserved === connection;
  }

  /**
   * Makes a connection on which the caller can wait for a lock. It counts against the pool's size until the caller closes
   * it. Returns nothing unless there are connections to spare, and a lock would end with its connection.
   */
  async setAside(): Promise<C | undefined> {
    // A reserved connection proves that the pool has got the two connections that a worker needs.
    if (!this.reserved?.isOpen || !this.reserved.keepsLocks) return undefined;
    if (this.backOff || (this.aside + 1) * 4 > this.limits.size) return undefined;
    this.aside++;
    const connection = await this.connector.connect().catch(() => void this.aside--);
    connection?.socket.once('close', () => this.aside--);
    return connection;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.sweeper);
    this.rejectWaiters(this.closedError());
    await this.connector.close();
  }

  /** There is always room for one connection beside the reserved one, or a worker would wait for itself. */
  private get size(): number {
    return Math.max(
      this.backOff?.size ?? this.limits.size - this.aside,
      this.reserved || this.isReserving ? 2 : 1,
    );
  }

  /** How many open connections can serve a waiting call. The reserved connection cannot. */
  private get working(): number {
    return this.open.size - (this.reserved && this.open.has(this.reserved) ? 1 : 0);
  }

  private grow(): void {
    while (this.opening.size < this.waiters.size && this.open.size + this.opening.size < this.size)
      this.addConnection();
  }

  private addConnection(): void {
    const attempt: Promise<void> = this.connector.connect().then(
      (connection) => {
        this.opening.delete(attempt);
        this.adopt(connection);
      },
      (reason: unknown) => {
        this.opening.delete(attempt);
        if (this.working + this.opening.size === 0) {
          // No connection works, so the server is down rather than full. The whole pool may be used as soon as it is
          // back.
          this.backOff = undefined;
          return this.rejectWaiters(reason);
        }
        // The server is likely at its cap. Half of the connections go back, so that the app can connect too.
        const size = Math.ceil((this.open.size + this.opening.size) / 2);
        this.backOff = { size, until: performance.now() + BACK_OFF_MS, reason };
      },
    );
    this.opening.add(attempt);
  }

  private sweep(): void {
    const now = performance.now();
    const { idleMs = IDLE_MS, maxIdle = Infinity } = this.limits;
    while (this.idle.length > 0 && this.working > 1) {
      const { connection, since } = this.idle[0]!;
      if (now - since < idleMs && this.idle.length <= maxIdle && this.open.size <= this.size) break;
      this.retire(connection);
    }
    if (this.backOff && now > this.backOff.until) this.backOff = undefined;
    this.grow();
  }

  private retire(connection: C): void {
    connection.end();
    this.forget(connection);
  }

  private forget(connection: C): void {
    if (!this.open.delete(connection)) return;
    this.idle = this.idle.filter((each) => each.connection !== connection);
    this.grow();
  }

  /** Restarts the timeout for waiting calls. They fail only if no call at all gets a connection in that time. */
  private watchWaiters(): void {
    this.stopWatch?.();
    if (this.waiters.size === 0) return;
    this.stopWatch = afterSilence(CONNECT_TIMEOUT_MS, () =>
      this.rejectWaiters(this.backOff?.reason ?? this.connector.translate(SILENCE)),
    );
  }

  private rejectWaiters(error: unknown): void {
    for (const { reject } of this.waiters) reject(error);
    this.waiters.clear();
    this.watchWaiters();
  }

  private closedError(): Error {
    return this.connector.translate({ message: 'Queuety has closed its connections' });
  }
}
