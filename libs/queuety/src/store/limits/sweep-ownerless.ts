import { distinct } from '../../core/collections.js';
import { jobBudgetKey } from '../../core/demand.js';
import type { Session } from '../driver.js';
import { fieldsOf, parseStored } from '../jobs/stored-json.js';
import { deleteRows, selectEach } from '../rows.js';
import { JOB_GROUPS, JOBS, LIMITS, RESERVATIONS, WAIT_LISTS } from '../schema/entities.js';
import { sql } from '../sql.js';
import type { Store } from '../store.js';
import type { Transaction } from '../transaction.js';
import { lockLimits, saveLimits } from './limit-rows.js';
import { Limit } from './limit.js';
import { wakeLimits } from './wake-limits.js';

const CHUNK = 1000;
const [FIRST_BUDGET, AFTER_BUDGETS] = ['job:', 'job;'];

/**
 * Removes the wait lists that have no job left. A worker removes such a list when it next reads it, but no worker reads
 * the list of a queue or handler that none serves, as when the fair jobs of a misspelt handler are cancelled.
 */
export async function* sweepEmptyWaitLists(store: Store): AsyncGenerator<void> {
  for (let after = ''; ; yield) {
    const lists = await store.read((session) =>
      session.all<{ digest: string; jobId: number | null }>(sql`
        SELECT digest, ${ANY_JOB} AS job_id FROM ${WAIT_LISTS.by(undefined, 'AS list')}
        WHERE digest > ${after} ORDER BY digest LIMIT ${CHUNK}`),
    );
    const empty = lists.filter(({ jobId }) => jobId === null).map(({ digest }) => digest);
    if (empty.length > 0) await store.transact((tx) => deleteIfStillEmpty(tx, empty));
    if (lists.length < CHUNK) return;
    after = lists.at(-1)!.digest;
  }
}

const ANY_JOB = sql`(SELECT id FROM ${JOBS.by('wait')} WHERE wait_list = list.digest LIMIT 1)`;

async function deleteIfStillEmpty(tx: Transaction, digests: readonly string[]): Promise<void> {
  const { session } = tx;
  tx.lockAllLimits();
  const lists = await selectEach<{ digest: string; limitKey: string }>(
    session,
    digests,
    (slice) => sql`
      SELECT digest, limit_key FROM ${WAIT_LISTS.by(undefined, 'AS list')}
      WHERE digest IN (${slice}) AND ${ANY_JOB} IS NULL`,
  );
  if (lists.length === 0) return;
  const empty = lists.map(({ digest }) => digest);
  wakeLimits(tx, sql`digest IN (${empty})`, { evenIfPaused: true });
  deleteRows(session, WAIT_LISTS, empty);

  const keys = distinct(lists.map(({ limitKey }) => limitKey));
  const inUse = await selectEach<{ limitKey: string }>(
    session,
    keys,
    (slice) => sql`SELECT DISTINCT limit_key FROM ${WAIT_LISTS.by('turn')} WHERE limit_key IN (${slice})`,
  );
  const busy = new Set(inUse.map(({ limitKey }) => limitKey));
  const rows = await lockLimits(
    tx,
    keys.filter((key) => !busy.has(key)),
  );
  const now = await tx.now();
  saveLimits(
    tx,
    rows.map((row) => Object.assign(new Limit(row, now), { hasWaitLists: false }).toRow()),
  );
}

/** A reservation that has outlived its wait list holds no room, and stays if its limit is never used again. */
export async function* sweepReservations(store: Store): AsyncGenerator<void> {
  const isListGone = sql`NOT EXISTS (SELECT 1 FROM ${WAIT_LISTS} WHERE digest = wait_list)`;
  for (;;) {
    const stale = await store.read((session) =>
      session.all<{ waitList: string }>(
        sql`SELECT wait_list FROM ${RESERVATIONS} WHERE ${isListGone} LIMIT ${CHUNK}`,
      ),
    );
    if (stale.length === 0) return;
    const lists = stale.map(({ waitList }) => waitList);
    yield await store.transact(async (tx) => {
      tx.lockAllLimits();
      tx.session.defer(sql`DELETE FROM ${RESERVATIONS} WHERE wait_list IN (${lists}) AND ${isListGone}`);
    });
  }
}

/**
 * Removes the `maxCostUnits` budgets of deleted jobs, once no descendant can spend from them. For example, a buried
 * child outlives its deleted parent, and must still keep to the parent's budget if it is retried.
 */
export async function* sweepFamilyBudgets(store: Store): AsyncGenerator<void> {
  let shared: Set<string> | undefined;
  for (let after = FIRST_BUDGET; ; yield) {
    const { keys, ownerless } = await store.read((session) => readBudgets(session, after));
    if (ownerless.length > 0) {
      const inUse = (shared ??= yield* readSharedBudgets(store));
      const unused = ownerless.filter((key) => !inUse.has(key));
      if (unused.length > 0) {
        await store.transact(async (tx) => {
          tx.lockAllLimits();
          deleteRows(tx.session, LIMITS, unused);
        });
      }
    }
    if (keys.length < CHUNK) return;
    after = keys.at(-1)!;
  }
}

async function readBudgets(
  session: Session,
  after: string,
): Promise<{ keys: string[]; ownerless: string[] }> {
  const rows = await session.all<{ digest: string }>(sql`
    SELECT digest FROM ${LIMITS.by()} WHERE digest > ${after} AND digest < ${AFTER_BUDGETS}
    ORDER BY digest LIMIT ${CHUNK}`);
  const keys = rows.map(({ digest }) => digest);
  const owners = await selectEach<{ id: number }>(
    session,
    keys.map((key) => Number(key.slice(FIRST_BUDGET.length))),
    (slice) => sql`SELECT id FROM ${JOBS.by()} WHERE id IN (${slice})`,
  );
  const owned = new Set(owners.map(({ id }) => jobBudgetKey(id)));
  return { keys, ownerless: keys.filter((key) => !owned.has(key)) };
}

/** The budgets of the children that are pending, running or buried. Siblings have the same, so one of them is read. */
async function* readSharedBudgets(store: Store): AsyncGenerator<void, Set<string>> {
  const keys = new Set<string>();
  for (let after = 0; ; yield) {
    const groups = await store.read((session) =>
      session.all<{ id: number; options: string | null }>(sql`
        SELECT id, CASE WHEN parent_id IS NOT NULL AND completed + cancelled < total THEN (
          SELECT options FROM ${JOBS.by(undefined, 'AS child')}
          WHERE child.id BETWEEN first_job_id AND last_job_id AND child.job_group_id = siblings.id LIMIT 1
        ) END AS options
        FROM ${JOB_GROUPS.by(undefined, 'AS siblings')} WHERE id > ${after} ORDER BY id LIMIT ${CHUNK}`),
    );
    for (const { options } of groups) {
      const { sharedBudgets } = fieldsOf(options && parseStored(options));
      if (Array.isArray(sharedBudgets))
        for (const budget of sharedBudgets) keys.add(String(fieldsOf(budget).limitKey));
    }
    if (groups.length < CHUNK) return keys;
    after = groups.at(-1)!.id;
  }
}
