import { UNLIMITED } from '../../core/demand.js';
import type { StoredRate } from '../../core/job-options.js';
import type { Session } from '../driver.js';
import { upsertRows } from '../rows.js';
import { CONTROL, CONTROLS, type ControlsRow, WAIT_LISTS } from '../schema/entities.js';
import { sql } from '../sql.js';
import type { Store } from '../store.js';
import type { Transaction } from '../transaction.js';
import { parkLimits, wakeLimits } from './wake-limits.js';

/** What operators and throttles have set for all workers. */
export interface Controls {
  revision: number;
  paused: ReadonlySet<string>;
  rates: ReadonlyMap<string, StoredRate>;
  /** The numbers that beat the code's, by target. */
  overrides: ReadonlyMap<string, number>;
  /** Until when each handler without a rate is throttled. */
  throttled: ReadonlyMap<string, number>;
  /** The limits that throttles have just closed, by key. Until the given time, a job under one must not start. */
  closed: ReadonlyMap<string, number>;
}

export const UNREAD_CONTROLS: Controls = {
  revision: -1,
  paused: new Set(),
  rates: new Map(),
  overrides: new Map(),
  throttled: new Map(),
  closed: new Map(),
};

export const REVISION = sql`(SELECT revision FROM ${CONTROL} WHERE id = 1)`;

/** `revision` must have been read first, so that a change in between shows as a newer one next time. */
export async function readControls(session: Session, revision: number): Promise<Controls> {
  const rows = await session.all<ControlsRow>(sql`SELECT * FROM ${CONTROLS}`);
  const ofKind = (wanted: ControlsRow['kind']): ControlsRow[] => rows.filter(({ kind }) => kind === wanted);
  return {
    revision,
    paused: new Set(ofKind('pause').map(({ name }) => name)),
    rates: new Map(ofKind('rate').map(({ name, ceiling, windowMs }) => [name, { max: ceiling, windowMs }])),
    overrides: new Map(ofKind('override').map(({ target, ceiling }) => [target!, ceiling])),
    throttled: new Map(ofKind('throttle').map(({ name, closedUntil }) => [name, closedUntil])),
    closed: new Map(ofKind('closed').map(({ name, closedUntil }) => [name, closedUntil])),
  };
}

export async function readPaused(session: Session): Promise<ReadonlySet<string>> {
  return (await readControls(session, 0)).paused;
}

/** Stores one control, or removes it if there are no values. */
export function writeControl(
  { session }: Transaction,
  kind: ControlsRow['kind'],
  name: string,
  values: Partial<ControlsRow> | null,
): void {
  if (values) upsertRows(session, CONTROLS, [{ kind, name, ...values }]);
  else session.defer(sql`DELETE FROM ${CONTROLS} WHERE kind = ${kind} AND name = ${name}`);
}

export function changeControls(store: Store, change: (tx: Transaction) => unknown): Promise<void> {
  return store.transact(async (tx) => {
    tx.lockAllLimits();
    tx.session.defer(sql`UPDATE ${CONTROL} SET revision = revision + 1 WHERE id = 1`);
    await change(tx);
  });
}

export function setPaused(store: Store, queue: string, paused: boolean): Promise<void> {
  return changeControls(store, (tx) => {
    writeControl(tx, 'pause', queue, paused ? {} : null);
    // A paused queue's jobs keep no room, so others may now move.
    wakeLimits(tx, sql`queue = ${queue}`, { evenIfPaused: true });
    if (paused) parkLimits(tx);
  });
}

export function setRate(store: Store, handler: string, rate: StoredRate | null): Promise<void> {
  return changeControls(store, (tx) => {
    const { session } = tx;
    wakeLimits(tx, sql`handler = ${handler}`);
    writeControl(tx, 'rate', handler, rate && { ceiling: rate.max, windowMs: rate.windowMs });
    // The limit that stopped these wait lists may be gone. The next claim finds out, and stores the true one.
    session.defer(sql`UPDATE ${WAIT_LISTS} SET ceiling = ${UNLIMITED} WHERE handler = ${handler}`);
  });
}
