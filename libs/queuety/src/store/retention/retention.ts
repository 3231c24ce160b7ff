import { distinct } from '../../core/collections.js';
import { digest } from '../../core/digest.js';
import type { Session } from '../../db/driver.js';
import { upsertRows } from '../../db/rows.js';
import { NOW, sql } from '../../db/sql.js';
import { type RetentionRow, RETENTIONS } from '../schema/entities.js';
import type { Store } from '../store.js';
import { readPublishedHandlers } from '../workers/published-handlers.js';
import { readWorkers } from '../workers/roster.js';

/** What one app asks for the jobs of its own handlers. */
export interface Retention {
  handlers: readonly string[];
  retentionMs: number;
}

/** How old a job must be. */
export interface Age {
  of(handler: string): number;
  /** The least for any handler. */
  leastMs: number;
  /** Changes whenever the age of any job does. */
  version: string;
}

export const fixedAge = (milliseconds: number): Age => ({
  of: () => milliseconds,
  leastMs: milliseconds,
  version: String(milliseconds),
});

/** An ask outlives its workers by its own length, and so covers every job that they ran. They repeat it now and then. */
export function askForRetention(
  store: Store,
  { handlers, retentionMs }: Retention,
  queues: readonly string[] | null,
): Promise<void> {
  const ask = { queues: digest(queues?.toSorted()), retentionMs, askedAt: NOW };
  return store.transact(async ({ session }) =>
    upsertRows(
      session,
      RETENTIONS,
      handlers.toSorted().map((handler) => ({ handler, ...ask })),
    ),
  );
}

/**
 * A job is kept as long as its handler's service asks, whoever purges. Where several ask, the longest wins, and a
 * handler that no worker has ever had gets the longest of all.
 */
export async function readRetention(session: Session, own: Retention): Promise<Age> {
  const published = [...(await readPublishedHandlers(session)).values()];
  const stored = await session.all<RetentionRow>(
    sql`SELECT * FROM ${RETENTIONS} WHERE asked_at + retention_ms > ${NOW}`,
  );
  const asks = [
    ...stored.map(({ handler, retentionMs }) => ({ handlers: [handler], retentionMs })),
    own,
    ...published.map(({ name, retentionMs }) => ({ handlers: [name], retentionMs })),
    ...(await readWorkers(session)).map(({ profile }) => profile),
  ];
  const longest = new Map<string, number>();
  for (const { handlers, retentionMs = 0 } of asks)
    for (const handler of handlers) longest.set(handler, Math.max(retentionMs, longest.get(handler) ?? 0));

  const ages = distinct(longest.values());
  if (ages.length <= 1) return fixedAge(ages[0] ?? own.retentionMs);
  return {
    of: (handler) => longest.get(handler) ?? Math.max(...ages),
    leastMs: Math.min(...ages),
    version: digest([...longest].toSorted(([a], [b]) => (a < b ? -1 : 1))),
  };
}
