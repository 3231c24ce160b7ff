import { type Sql, sql } from '../../db/sql.js';
import { FACT_BYTES, inReads, type JobSize } from '../jobs/job-sizes.js';
import { JOBS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import type { Store } from '../store.js';
import type { JobSearch } from './job-filter.js';
import { withText } from './text-search.js';

const ROWS_PER_STEP = 2000;

/** Yields conditions that cut the jobs into ranges of ids, oldest first, up to those made at `createdBy`. */
async function* walkRanges(store: Store, createdBy = Infinity): AsyncGenerator<Sql> {
  const [newest] = await store.read((session) =>
    session.all<{ id: number | null }>(sql`SELECT MAX(id) AS id FROM ${JOBS}`),
  );
  const lastId = newest?.id ?? 0;
  for (let after = 0; after < lastId;) {
    const [step] = await store.read((session) =>
      session.all<{ until: number | null; oldest: number }>(sql`
        SELECT MAX(id) AS until, MIN(created_at) AS oldest
        FROM (SELECT id, created_at FROM ${JOBS} WHERE id > ${after} ORDER BY id LIMIT ${ROWS_PER_STEP}) AS step`),
    );
    const { until, oldest } = step!;
    // Ids rise with time, so a whole step of younger jobs has no older ones behind it.
    if (until === null || oldest > createdBy) return;
    yield sql`id > ${after} AND id <= ${until}`;
    after = until;
  }
}

async function* findIn(
  store: Store,
  ranges: AsyncIterable<Sql> | Iterable<Sql>,
  condition: Sql,
  { isNewestFirst = false } = {},
): AsyncGenerator<number[]> {
  for await (const range of ranges) {
    const rows = await store.read((session) =>
      session.all<JobSize>(
        sql`SELECT id, ${FACT_BYTES} AS bytes FROM ${JOBS.by()} WHERE ${range} AND ${condition}`,
      ),
    );
    const pieces = inReads(rows.toSorted((a, b) => a.id - b.id));
    yield* isNewestFirst ? pieces.toReversed() : pieces;
  }
}

/**
 * Yields the ids of the jobs that match, oldest first, in chunks small enough for a short transaction each.
 * It takes no locks, so whoever acts on a chunk checks its rows again.
 */
export function walkJobs(store: Store, condition: Sql, createdBy?: number): AsyncGenerator<number[]> {
  return findIn(store, walkRanges(store, createdBy), condition);
}

/**
 * For a caller that ends the jobs. Blocked ones come first, from the newest back: the end of a job would start the one
 * behind it in its order, and the front of an order may be unblocked at any moment.
 */
export async function* walkToEnd(
  store: Store,
  states: readonly State[],
  condition: Sql,
  createdBy?: number,
): AsyncGenerator<number[]> {
  if (states.includes(State.Blocked)) {
    const ranges: Sql[] = [];
    for await (const range of walkRanges(store, createdBy)) ranges.push(range);
    yield* findIn(store, ranges.reverse(), sql`state = ${State.Blocked} AND ${condition}`, {
      isNewestFirst: true,
    });
  }
  yield* walkJobs(store, sql`state IN (${states}) AND ${condition}`, createdBy);
}

/** Leaves out the jobs that `matching` has let through, but that lack the text. */
export async function keepMatches(store: Store, ids: number[], { search }: JobSearch): Promise<number[]> {
  return search === undefined ? ids : store.read((session) => withText(session, ids, search));
}
