import { groupBy } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { insertStatement } from '../../db/rows.js';
import type { Sql } from '../../db/sql.js';
import { type Route, routeKey } from '../jobs/totals.js';
import { TOTAL_CHANGES } from '../schema/entities.js';
import type { BlindEnding } from './statements.js';

/**
 * `endAndCount` for an engine that can tell the next statement how many rows an UPDATE has matched, but not which. So
 * each handler and queue gets UPDATEs of its own.
 */
export async function endByRoute<Job extends Route>(
  session: Session,
  { state, jobs, updates }: BlindEnding<Job>,
  matchedRows: Sql,
): Promise<number> {
  const writes = [...groupBy(jobs, routeKey).values()].flatMap((own) => {
    const { handler, queue } = own[0]!;
    const count = insertStatement(TOTAL_CHANGES, [{ state, handler, queue, jobs: matchedRows }]);
    return updates(own).map((update) => Promise.all([session.run(update), session.run(count)]));
  });
  return (await Promise.all(writes)).reduce((sum, [{ changed }]) => sum + changed, 0);
}
