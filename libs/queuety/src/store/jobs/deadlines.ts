import { updateRows, upsertRows } from '../../db/rows.js';
import { EXPIRIES, JOBS } from '../schema/entities.js';
import type { Transaction } from '../transaction.js';

export interface Deadline {
  id: number;
  expiresAt: number;
}

/** For rows that have their deadline already. The entries are what finds a job that nobody claims. */
export function recordDeadlines(tx: Transaction, deadlines: readonly Deadline[]): void {
  upsertRows(
    tx.session,
    EXPIRIES,
    deadlines.map(({ id, expiresAt }) => ({ jobId: id, dueAt: expiresAt })),
  );
}

export function setDeadlines(tx: Transaction, deadlines: readonly Deadline[]): void {
  updateRows(tx.session, JOBS, deadlines, { expiresAt: (job) => job.expiresAt });
  recordDeadlines(tx, deadlines);
}
