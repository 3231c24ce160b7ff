import { idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { NOTHING, type Sql, sql } from '../../db/sql.js';

/** Returns the ids of those jobs that have a row in the table. `filter` begins with AND. */
export async function findOwners(
  session: Session,
  table: Sql,
  jobIds: readonly number[],
  filter = NOTHING,
): Promise<Set<number>> {
  const rows = await selectEach<{ id: number }>(
    session,
    jobIds,
    (slice) => sql`SELECT DISTINCT job_id AS id FROM ${table} WHERE job_id IN (${slice}) ${filter}`,
  );
  return new Set(idsOf(rows));
}
