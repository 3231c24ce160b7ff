import { distinct } from '../../core/collections.js';
import { inScope, type Scope } from '../claim/scope.js';
import { deleteRows, selectEach } from '../rows.js';
import { CONTROLS, LIMITS, WAIT_LISTS, RESERVATIONS } from '../schema/entities.js';
import { join, NOW, raw, type Sql, sql } from '../sql.js';
import type { Store } from '../store.js';
import type { Transaction } from '../transaction.js';
import { lockLimits, saveLimits, writeLimits } from './limit-rows.js';
import { Limit } from './limit.js';

const SWEEP_CHUNK = 2000;

/** The limits at which the matching wait lists stand or keep room. */
const limitsOfLists = (lists: Sql): Sql => sql`
  SELECT limit_key FROM ${WAIT_LISTS} WHERE ${lists}
  UNION SELECT kept.limit_key FROM ${RESERVATIONS} AS kept JOIN ${WAIT_LISTS} ON digest = kept.wait_list WHERE ${lists}`;

const IS_NOT_PAUSED = sql`queue NOT IN (SELECT name FROM ${CONTROLS} WHERE kind = 'pause')`;

/** For wait lists that have lost a job: it may have been their head. */
export async function wakeWaitLists(tx: Transaction, lists: readonly string[]): Promise<void> {
  const rows = await selectEach<{ limitKey: string }>(tx.session, distinct(lists), (slice) =>
    limitsOfLists(sql`digest IN (${slice})`),
  );
  const locked = await lockLimits(
    tx,
    rows.map(({ limitKey }) => limitKey),
  );
  const now = await tx.now();
  const limits = locked.map((row) => new Limit(row, now));
  for (const limit of limits) limit.wake();
  saveLimits(
    tx,
    limits.map((limit) => limit.toRow()),
  );
  tx.afterCommit.shouldPoll = true;
}

/** For when a limit may have changed, or who serves a wait list. `lists` is a condition on `queue` and `handler`. */
export function wakeLimits(tx: Transaction, lists: Sql, { evenIfPaused = false } = {}): void {
  tx.lockAllLimits();
  writeLimits(tx);
  const condition = evenIfPaused ? lists : sql`${lists} AND ${IS_NOT_PAUSED}`;
  tx.session.defer(sql`
    UPDATE ${LIMITS} SET wake_at = ${NOW}
    WHERE digest IN (SELECT limit_key FROM (${limitsOfLists(condition)}) AS affected)
      AND has_wait_lists = 1 AND (wake_at IS NULL OR wake_at > ${NOW})`);
  tx.afterCommit.shouldPoll = true;
}

/**
 * Puts to sleep the limits at which no wait list has a worker, so that no poll reads them. A resume or a new worker
 * wakes them again. Without `scopes`, only a pause counts.
 */
export function parkLimits(tx: Transaction, scopes?: readonly Scope[]): void {
  tx.lockAllLimits();
  writeLimits(tx);
  const served = scopes
    ? join([raw('1 = 0'), ...scopes.map((scope) => inScope(scope, []))], ' OR ')
    : raw('1 = 1');
  tx.session.defer(sql`
    UPDATE ${LIMITS} SET wake_at = NULL
    WHERE wake_at IS NOT NULL
      AND (SELECT 1 FROM ${WAIT_LISTS.by('turn')} WHERE limit_key = ${LIMITS}.digest AND (${served}) AND ${IS_NOT_PAUSED} LIMIT 1) IS NULL`);
}

/** Drops the rows of keys whose windows have run out. */
export async function* sweepIdleLimits(store: Store): AsyncGenerator<void> {
  const idle = (limit: number): Sql =>
    sql`SELECT digest FROM ${LIMITS.by('idle')} WHERE idle_at <= ${NOW} LIMIT ${limit}`;
  while ((await store.read((session) => session.all(idle(1)))).length > 0) {
    yield await store.transact(async (tx) => {
      tx.lockAllLimits();
      const limits = await tx.session.all<{ digest: string }>(idle(SWEEP_CHUNK));
      deleteRows(
        tx.session,
        LIMITS,
        limits.map(({ digest }) => digest),
      );
    });
  }
}

export function wakeAllLimits(store: Store): Promise<void> {
  return store.transact(async (tx) => wakeLimits(tx, raw('1 = 1')));
}
