import { Mutex } from 'async-mutex';
import { hasFault } from '../../core/exceptions.js';
import type { Presence, Session } from '../driver.js';
import type { Connection } from './connection.js';
import type { Pool } from './pool.js';

/** An engine's locks that last as long as their connection. */
export interface SessionLocks<C> {
  workOn<T>(connection: C, work: (session: Session) => Promise<T>): Promise<T>;
  /** Where `workOn` sends settings with each packet: the same without them, which halves the cost of a heartbeat. */
  workPlainlyOn?: SessionLocks<C>['workOn'];
  /** Returns false where there are no such locks, or while a stalled connection of ours still holds this one. */
  lock(connection: C, workerId: number): Promise<boolean>;
  /** `workerId` is missing if the worker had no lock. After the last worker, the connection does ordinary work again. */
  unlock(connection: C, workerId: number | undefined, isLast: boolean): Promise<unknown>;
}

/**
 * A lock for each worker: the server frees it the moment that the process dies and its socket closes. The workers of
 * one app hold theirs on one connection, so that any number of them fit a small pool.
 */
export class Presences<C extends Connection> {
  private readonly turns = new Mutex();
  private readonly workers = new Set<number>();
  private readonly locked = new Set<number>();
  private connection: C | undefined;
  private hasFailed = false;

  constructor(
    private readonly pool: Pool<C>,
    private readonly locks: SessionLocks<C>,
  ) {}

  of(workerId: number): Presence {
    this.workers.add(workerId);
    return {
      use: (work) => this.turns.runExclusive(() => this.use(workerId, work)),
      isLockless: () => this.connection?.keepsLocks === false,
      release: () => this.turns.runExclusive(() => this.release(workerId)),
    };
  }

  private async use<T>(workerId: number, work: (session: Session, held: boolean) => Promise<T>): Promise<T> {
    const connection = this.connection ?? (await this.pool.acquire());
    try {
      // At the server's cap the worker goes on without a lock, and tries again at its next use.
      if (!this.connection && (await this.pool.reserve(connection))) this.connection = connection;
      if (this.connection && !this.locked.has(workerId) && (await this.locks.lock(connection, workerId)))
        this.locked.add(workerId);
      // The settings limit the wait for a locked row. Without them, each retry would leave one more session waiting.
      const workOn = (!this.hasFailed && this.locks.workPlainlyOn) || this.locks.workOn;
      const result = await workOn(connection, (session) => work(session, this.locked.has(workerId)));
      this.hasFailed = false;
      return result;
    } catch (error) {
      this.hasFailed = true;
      if (hasFault(error, 'unavailable')) this.drop(connection);
      throw error;
    } finally {
      if (!this.connection) this.pool.release(connection);
    }
  }

  private async release(workerId: number): Promise<void> {
    const { connection } = this;
    this.workers.delete(workerId);
    if (!connection) return;
    const lockedId = this.locked.delete(workerId) ? workerId : undefined;
    if (this.workers.size === 0) this.connection = undefined;
    await this.locks.unlock(connection, lockedId, !this.connection).catch(() => this.drop(connection));
    if (!this.connection) this.pool.release(connection);
  }

  private drop(connection: C): void {
    connection.destroy();
    this.connection = undefined;
    this.locked.clear();
  }
}
