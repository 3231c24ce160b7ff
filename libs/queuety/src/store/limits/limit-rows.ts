import { distinct } from '../../core/collections.js';
import type { Session } from '../driver.js';
import { deleteRows, selectEach, upsertRows } from '../rows.js';
import { type LimitRow, LIMITS } from '../schema/entities.js';
import { FOR_UPDATE, NOTHING, type Sql, sql } from '../sql.js';
import type { Transaction } from '../transaction.js';
import { unusedRow } from './limit.js';

// A limit's use, and the wait lists that stand at it, change only under the lock on its row. So limits are exact, and
// unrelated ones do not wait for each other. A transaction locks its rows in sorted order.

export function readLimits(
  session: Session,
  digests: readonly string[],
  lock: Sql = NOTHING,
): Promise<LimitRow[]> {
  return selectEach<LimitRow>(
    session,
    digests,
    (slice) => sql`SELECT * FROM ${LIMITS.by()} WHERE digest IN (${slice}) ${lock}`,
  );
}

/** Returns the rows as they stand in this transaction. */
export async function lockLimits(tx: Transaction, keys: readonly string[]): Promise<LimitRow[]> {
  const wanted = distinct(keys);
  const unlocked = wanted.filter((key) => !tx.lockedLimits.has(key)).toSorted();
  if (unlocked.length > 0) {
    tx.shareAllLimits();
    // A missing row cannot be locked, so one is made.
    upsertRows(tx.session, LIMITS, unlocked.map(unusedRow), []);
    for (const row of await readLimits(tx.session, unlocked, FOR_UPDATE))
      tx.lockedLimits.set(row.digest, { stored: row, current: row });
  }
  return wanted.map((key) => tx.lockedLimits.get(key)!.current);
}

/** The rows must be locked. They are written once, by `writeLimits`, however often they change. */
export function saveLimits(tx: Transaction, rows: readonly LimitRow[]): void {
  for (const row of rows) tx.lockedLimits.get(row.digest)!.current = row;
}

const isUnused = ({ idleAt }: LimitRow): boolean => idleAt === 0;

const isSame = (a: LimitRow, b: LimitRow): boolean =>
  a.used === b.used &&
  a.spent === b.spent &&
  a.hasWaitLists === b.hasWaitLists &&
  a.wakeAt === b.wakeAt &&
  a.closedUntil === b.closedUntil &&
  a.dependsOnWorkers === b.dependsOnWorkers &&
  a.holderId === b.holderId &&
  a.ceiling === b.ceiling;

/**
 * Writes the rows that have changed, and drops those with nothing left to remember. It comes before the commit, and
 * before any statement that changes limits directly.
 */
export function writeLimits(tx: Transaction): void {
  const locked = [...tx.lockedLimits.values()];
  tx.lockedLimits.clear();
  const changed = locked.filter(({ stored, current }) => !isUnused(current) && !isSame(current, stored));
  upsertRows(
    tx.session,
    LIMITS,
    changed.map(({ current }) => current),
  );
  deleteRows(
    tx.session,
    LIMITS,
    locked.flatMap(({ current }) => (isUnused(current) ? current.digest : [])),
  );
}
