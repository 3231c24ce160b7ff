import { AUDIT_KEPT_DAYS, type AuditEntry } from '../../core/audit-entry.js';
import { idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { deleteRows } from '../../db/rows.js';
import { NOTHING, NOW, sql } from '../../db/sql.js';
import { AUDIT, type AuditRow } from '../schema/entities.js';
import { fieldsOf, parseStored } from '../schema/stored-json.js';
import type { Store } from '../store.js';

const KEPT_MS = AUDIT_KEPT_DAYS * 86_400_000;
const CHUNK = 1000;

export async function insertAuditEntry(
  store: Store,
  { who, details, ...entry }: Omit<AuditEntry, 'id' | 'at'>,
): Promise<number> {
  const row = { ...entry, actor: who, actedAt: NOW, details: JSON.stringify(details) };
  const [id] = await store.transact(({ session }) => session.insert(AUDIT, [row]));
  return id!;
}

export function endAuditEntry(
  store: Store,
  { id, outcome, details }: Pick<AuditEntry, 'id' | 'outcome' | 'details'>,
): Promise<void> {
  return store.transact(async ({ session }) =>
    session.defer(
      sql`UPDATE ${AUDIT} SET outcome = ${outcome}, details = ${JSON.stringify(details)} WHERE id = ${id}`,
    ),
  );
}

/** Newest first. */
export async function readAuditEntries(
  session: Session,
  before: number | undefined,
  limit: number,
): Promise<AuditEntry[]> {
  const rows = await session.all<AuditRow>(sql`
    SELECT * FROM ${AUDIT} ${before === undefined ? NOTHING : sql`WHERE id < ${before}`} ORDER BY id DESC LIMIT ${limit}`);
  return rows.map(({ id, actedAt, actor, source, action, outcome, details }) => ({
    id,
    at: new Date(actedAt),
    who: actor,
    source,
    action,
    outcome,
    details: fieldsOf(parseStored(details)),
  }));
}

/** Returns the id that follows the `count` entries right above `after`, if there are more than that. */
export async function readAuditIdAbove(
  session: Session,
  after: number,
  count: number,
): Promise<number | undefined> {
  const rows = await session.all<{ id: number }>(
    sql`SELECT id FROM ${AUDIT} WHERE id > ${after} ORDER BY id LIMIT ${count + 1}`,
  );
  return rows[count]?.id;
}

/** Deletes the entries that are past their retention, a chunk at a time. */
export async function* sweepAudit(store: Store, now: number): AsyncGenerator<void> {
  for (; ; yield) {
    const old = await store.read((session) =>
      session.all<{ id: number }>(
        sql`SELECT id FROM ${AUDIT.by('time')} WHERE acted_at < ${now - KEPT_MS} LIMIT ${CHUNK}`,
      ),
    );
    if (old.length > 0) await store.transact(async ({ session }) => deleteRows(session, AUDIT, idsOf(old)));
    if (old.length < CHUNK) return;
  }
}
