import { idsOf } from '../../core/collections.js';
import { deleteRows } from '../../db/rows.js';
import { NOW, SKIP_LOCKED, sql } from '../../db/sql.js';
import { recordDeadlines } from '../jobs/deadlines.js';
import { readStates } from '../jobs/job-facts.js';
import { FACT_BYTES, inReads, readSizes } from '../jobs/job-sizes.js';
import { lockFreeJobs } from '../limits/lock-free-jobs.js';
import { EXPIRIES } from '../schema/entities.js';
import { hasEnded, isPending } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';
import { endJobs, expired } from './end-jobs.js';

export const EXPIRIES_AT_ONCE = 1000;
/** A job that is running or locked at its deadline is looked at again after this long. */
const LATER_MS = 1000;

/** Cancels some of the pending jobs that are past their deadline, and returns how many entries it has dealt with. */
export async function expireJobs(tx: Transaction): Promise<number> {
  const [entries, now] = await Promise.all([
    tx.session.all<{ id: number }>(sql`
      SELECT job_id AS id FROM ${EXPIRIES.by('due')} WHERE due_at <= ${NOW}
      ORDER BY due_at LIMIT ${EXPIRIES_AT_ONCE} ${SKIP_LOCKED}`),
    tx.now(),
  ]);
  const [due = []] = inReads(await readSizes(tx.session, idsOf(entries), FACT_BYTES));
  const states = await readStates(tx, due);
  const unfinished = [...states].flatMap(([id, state]) => (hasEnded(state) ? [] : id));
  const pending = (await lockFreeJobs(tx, unfinished)).jobs.filter(({ state }) => isPending(state));
  // A job that was retried by hand is wanted, however late.
  await endJobs(tx, pending.filter(({ manualRetry }) => !manualRetry).map(expired));

  const later = new Set(unfinished);
  for (const { id } of pending) later.delete(id);
  recordDeadlines(
    tx,
    [...later].map((id) => ({ id, expiresAt: now + LATER_MS })),
  );
  deleteRows(
    tx.session,
    EXPIRIES,
    due.filter((id) => !later.has(id)),
  );
  return due.length;
}
