import { chunks, groupBy, idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { KEYS_PER_LIST } from '../../db/rows.js';
import { sql } from '../../db/sql.js';
import { JOBS } from '../schema/entities.js';
import { readyJobs } from './ready-jobs.js';
import type { ClaimOutput, ClaimStatements } from './statements.js';

/** For a session that is in a transaction. There are no round trips to save, and no other writer meanwhile. */
export async function sqliteClaim<Row>(
  session: Session,
  statements: ClaimStatements,
): Promise<ClaimOutput<Row>> {
  const { lock, complete, reads, handlers, free, plain, claim, lease, columns, lookups } = statements;
  const isLocked = (await session.all(lock)).length === 1;
  const output: ClaimOutput<Row> = { isLocked, completed: await complete(session), jobs: [], lookups: [] };
  const picked: { id: number; isPlain: number }[] = [];
  for (const read of reads) {
    const rows = await session.all<(typeof picked)[number]>(sql`
      SELECT id, ${plain} AS is_plain FROM ${JOBS.by('state')} WHERE ${readyJobs(read, handlers)} AND ${free}
      ORDER BY priority_rank, id LIMIT ${read.count}`);
    picked.push(...rows);
  }
  for (const [changes, jobs] of groupBy(picked, ({ isPlain }) => (isPlain ? claim : lease))) {
    for (const slice of chunks(idsOf(jobs), KEYS_PER_LIST)) {
      const rows = await session.all<Row>(
        sql`UPDATE ${JOBS} SET ${changes} WHERE id IN (${slice}) RETURNING ${columns}`,
      );
      output.jobs.push(...rows);
    }
  }
  for (const lookup of lookups) output.lookups.push(await session.all(lookup));
  return output;
}
