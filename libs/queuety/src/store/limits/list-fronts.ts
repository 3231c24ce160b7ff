import { chunks, groupBy } from '../../core/collections.js';
import type { Session } from '../driver.js';
import { JOBS } from '../schema/entities.js';
import { comparePlaces, type Place } from '../schema/job-state.js';
import { join, sql, variable } from '../sql.js';

/** SQLite takes up to 500. */
const LISTS_PER_STATEMENT = 200;

export interface WantedFront {
  digest: string;
  length: number;
}

/** Returns the first jobs of each list. It reads only the index, in which a held job's `wait_order` is its rank. */
export async function readPlaces(session: Session, lists: readonly WantedFront[]): Promise<Place[][]> {
  const selects = lists.map(({ digest, length }, at) =>
    session.dialect.unionPart(sql`
      SELECT ${at} AS list, id, wait_order AS priority_rank FROM ${JOBS.by('wait')} WHERE wait_list = ${digest}
      ORDER BY wait_order, id LIMIT ${variable(length)}`),
  );
  const parts = await Promise.all(
    chunks(selects, LISTS_PER_STATEMENT).map((part) =>
      session.all<Place & { list: number }>(join(part, ' UNION ALL ')),
    ),
  );
  const places = groupBy(parts.flat(), ({ list }) => list);
  return lists.map((_, at) => (places.get(at) ?? []).toSorted(comparePlaces));
}
