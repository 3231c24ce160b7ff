import { chunks, distinct } from '../../core/collections.js';
import { DatabaseException, hasFault } from '../../core/exceptions.js';
import { deleteRows, KEYS_PER_LIST, selectEach, upsertRows } from '../../db/rows.js';
import { SKIP_LOCKED, sql } from '../../db/sql.js';
import { statementsOf } from '../engines/engines.js';
import { readStates } from '../jobs/job-facts.js';
import { JOBS, type KeyRow, KEYS } from '../schema/entities.js';
import { hasEnded, State } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';

export interface Keys {
  /** The pending or processing job of each key that has one. */
  held: Map<string, number>;
  /** The buried job of each key whose latest job is buried. A retry may bring it back. */
  buried: Map<string, number>;
  /** The keys whose latest job has completed, was cancelled or is gone. */
  unused: string[];
}

/** Locks the keys until the commit. A wait may last as long as a caller's transaction, so it can be made a conflict. */
export async function lockKeys(
  tx: Transaction,
  digests: readonly string[],
  { waits = true } = {},
): Promise<Keys> {
  const { session } = tx;
  const locking = chunks(distinct(digests).toSorted(), KEYS_PER_LIST).map((slice) =>
    statementsOf(session.dialect).lockKeys(session, slice, waits),
  );
  const rows = await Promise.all(locking).catch((error: unknown) => {
    if (waits || !hasFault(error, 'conflict')) throw error;
    const message = 'Another transaction has dispatched with this unique or debounce key, and is still open.';
    throw new DatabaseException(message, 'conflict', error.code);
  });
  return sortKeys(tx, rows.flat());
}

/**
 * Returns the holders that have committed, for a caller's transaction. Its snapshot may be older than their keys' rows,
 * and it may then be unable to lock those. A unique dispatch that has found its holder writes nothing, and needs no lock.
 */
export async function readCommittedHolders(
  tx: Transaction,
  digests: readonly string[],
): Promise<Map<string, number>> {
  if (!tx.readOutside || digests.length === 0) return new Map();
  const rows = await tx.readOutside((session) =>
    selectEach<KeyRow>(
      session,
      digests,
      (slice) => sql`
        SELECT digest, job_id FROM ${KEYS.by()}
        WHERE digest IN (${slice}) AND (SELECT state FROM ${JOBS} WHERE id = job_id) <= ${State.Processing}`,
    ),
  );
  return new Map(rows.map(({ digest, jobId }) => [digest, jobId]));
}

/** The keys must have been locked. */
export function assignKeys(tx: Transaction, keys: readonly KeyRow[]): void {
  upsertRows(tx.session, KEYS, keys);
}

/**
 * Tidies up after jobs that have ended. It is their state that frees a key, so a row that someone's long
 * transaction has locked is skipped rather than waited for. Returns the number dropped.
 */
export async function dropFreeKeys(tx: Transaction, digests: readonly string[]): Promise<number> {
  const rows = await selectEach<KeyRow>(
    tx.session,
    digests,
    (slice) => sql`SELECT digest, job_id FROM ${KEYS.by()} WHERE digest IN (${slice}) ${SKIP_LOCKED}`,
  );
  const { unused, buried } = await sortKeys(tx, rows);
  // A buried debounced job keeps its row, so that the next dispatch can record that it has been replaced.
  const unique = await selectEach<{ uniqueKey: string }>(
    tx.session,
    [...buried.values()],
    (slice) => sql`
      SELECT unique_key FROM ${JOBS.by()}
      WHERE id IN (${slice}) AND COALESCE(options, '') NOT LIKE ${'%"debounced"%'}`,
  );
  unused.push(...unique.map(({ uniqueKey }) => uniqueKey));
  deleteRows(tx.session, KEYS, unused);
  return unused.length;
}

async function sortKeys(tx: Transaction, rows: readonly KeyRow[]): Promise<Keys> {
  const states = await readStates(
    tx,
    rows.flatMap(({ jobId }) => jobId || []),
  );
  const keys: Keys = { held: new Map(), buried: new Map(), unused: [] };
  for (const { digest, jobId } of rows) {
    const state = states.get(jobId);
    if (state === State.Buried) keys.buried.set(digest, jobId);
    else if (state === undefined || hasEnded(state)) keys.unused.push(digest);
    else keys.held.set(digest, jobId);
  }
  return keys;
}
