import type { Announcement, JobIdentity } from '../core/events.js';
import type { Session } from './driver.js';
import { CONTROL, type LimitRow } from './schema/entities.js';
import type { Place } from './schema/job-state.js';
import { NOW, sql } from './sql.js';

export type ReadyJob = JobIdentity & Place;

/** What the rest of the process learns once a transaction has committed. */
export interface AfterCommit {
  events: Announcement[];
  /** Jobs that can now be claimed. */
  ready: ReadyJob[];
  /** The handlers that have new incoming jobs. */
  incoming?: string[];
  /** Something else has changed that a worker should look at: a due time, a limit or a hook. */
  shouldPoll: boolean;
  /** Fair jobs have joined their wait lists, which matters to workers as ready jobs do. */
  hasOpenedTurns?: boolean;
  /** How many wait lists have gained fair or ordered jobs. They are opened after the commit. */
  arrivals?: number;
  /** A running job has been ended from outside. */
  revoked?: boolean;
  /** Wait lists that a dispatch has taken a job from. It must not hold their limits' locks, so they are woken after. */
  leftLists?: string[];
}

export class Transaction {
  readonly afterCommit: AfterCommit = { events: [], ready: [], shouldPoll: false };
  /** The limits that this transaction has locked: as they were read, and as they stand in it. */
  readonly lockedLimits = new Map<string, { stored: LimitRow; current: LimitRow }>();
  private reading: Promise<number> | undefined;
  private arrival: Promise<number> | undefined;
  private limitsLock: 'shared' | 'exclusive' | undefined;

  constructor(
    readonly session: Session,
    /** Set when the transaction is the caller's, whose snapshot may be old: reads what has committed since. */
    readonly readOutside?: <T>(work: (session: Session) => Promise<T>) => Promise<T>,
  ) {}

  /** The database's clock. It is read once, when first asked for. */
  now(): Promise<number> {
    return (this.reading ??= this.readClock());
  }

  /** A time by which all that this transaction reports had happened. Ask first, to get it before any lock wait. */
  arrivedAt(): Promise<number> {
    return (this.arrival ??= this.reading ?? this.readClock());
  }

  /**
   * For rare work that touches many limits, such as a recovery or a pause: it keeps out every other transaction on
   * limits. Take it before any job's row where you can: taken later, it may cost a deadlock and a repeat.
   */
  lockAllLimits(): void {
    if (this.limitsLock !== 'exclusive')
      this.session.defer(this.session.dialect.lockControl(CONTROL, 'exclusive'));
    this.limitsLock = 'exclusive';
  }

  /** Comes before the lock on any one limit. Those who share it do not wait for each other. */
  shareAllLimits(): void {
    if (!this.limitsLock) this.session.defer(this.session.dialect.lockControl(CONTROL, 'shared'));
    this.limitsLock ??= 'shared';
  }

  announce(event: Announcement): void {
    this.afterCommit.events.push(event);
  }

  private async readClock(): Promise<number> {
    const [clock] = await this.session.all<{ now: number }>(sql`SELECT ${NOW} AS now`);
    return clock!.now;
  }
}
