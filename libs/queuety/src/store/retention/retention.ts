import { groupBy } from '../../core/collections.js';
import { digest } from '../../core/digest.js';
import type { Session } from '../../db/driver.js';
import { upsertRows } from '../../db/rows.js';
import { join, NOW, type Sql, sql } from '../../db/sql.js';
import { type RetentionRow, RETENTIONS } from '../schema/entities.js';
import type { Store } from '../store.js';
import { readPublishedHandlers } from '../workers/published-handlers.js';
import { readWorkers } from '../workers/roster.js';

/** What one app asks for the jobs of its own handlers. */
export interface Retention {
  handlers: readonly string[];
  retentionMs: number;
}

/** How old a job must be: at least `leastMs`, and `ofJob`, which is an expression over its row. */
export interface Age {
  leastMs: number;
  ofJob: Sql;
  /** Changes whenever the age of any job does. */
  version: string;
}

const fixedAge = (milliseconds: number): Age => ({
  leastMs: milliseconds,
  ofJob: sql`${milliseconds}`,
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

  const groups = groupBy(longest.keys(), (handler) => longest.get(handler)!);
  if (groups.size <= 1) return fixedAge([...groups.keys()][0] ?? own.retentionMs);
  const cases = [...groups].map(
    ([milliseconds, handlers]) => sql`WHEN handler IN (${handlers}) THEN ${milliseconds}`,
  );
  return {
    leastMs: Math.min(...groups.keys()),
    ofJob: sql`CASE ${join(cases, ' ')} ELSE ${Math.max(...groups.keys())} END`,
    version: digest([...longest].toSorted(([a], [b]) => (a < b ? -1 : 1))),
  };
}
