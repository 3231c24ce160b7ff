import { digest } from '../../core/digest.js';
import { upsertRows } from '../../db/rows.js';
import { NOW, sql } from '../../db/sql.js';
import { KEYS } from '../schema/entities.js';
import type { Transaction } from '../transaction.js';
import { isHeld, lockKeys, readCommittedUses } from './unique-keys.js';

const KEPT_MS = 7 * 86_400_000;

/** Keeps a published event's id as a key without a job. Returns false for a repeat. */
export async function takeEventId(tx: Transaction, event: string, id: string): Promise<boolean> {
  tx.vault.checkUnlocked();
  const key = tx.vault.hash(digest('event', event, id));
  const committed = (await readCommittedUses(tx, [key])).get(key);
  if (committed && isHeld(committed)) return false;
  // Queuety's own connections must not all end up waiting for one caller's transaction.
  if ((await lockKeys(tx, [key], { waits: tx.readOutside !== undefined })).held.size > 0) return false;
  upsertRows(tx.session, KEYS, [{ digest: key, jobId: 0, keptUntil: sql`${NOW} + ${KEPT_MS}` }]);
  return true;
}
