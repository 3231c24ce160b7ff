import { KEYS_PER_LIST } from '../../db/rows.js';
import { allOf, idIn, type Sql, sql } from '../../db/sql.js';
import { FACT_BYTES, inReads, type JobSize } from '../jobs/job-sizes.js';
import { JOBS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import type { Store } from '../store.js';
import { type JobSearch, matchingAmong } from './job-filter.js';
import { areOpen, walkOpenIds } from './open-jobs.js';
import { withText } from './text-search.js';

const ROWS_PER_STEP = 2000;

/** The jobs that a bulk call is about. */
export interface Walk {
  states: readonly State[];
  search: JobSearch;
  /** Only the jobs that ended by this time, or that were made by then and have not ended. */
  endedBy?: number;
}

/** Yields conditions that cut all the jobs up to `lastId` into ranges, oldest first, as far as those made at `createdBy`. */
async function* walkRanges(store: Store, lastId: number, createdBy = Infinity): AsyncGenerator<Sql> {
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

/** Yields conditions that each name some of the jobs to look at. Only open jobs can be walked newest first. */
async function* walkPieces(
  store: Store,
  { states, search, endedBy }: Walk,
  isNewestFirst: boolean,
): AsyncGenerator<Sql> {
  const [newest] = await store.read((session) =>
    session.all<{ id: number | null }>(sql`SELECT MAX(id) AS id FROM ${JOBS}`),
  );
  const lastId = newest?.id ?? 0;
  if (!areOpen(states)) return yield* walkRanges(store, lastId, endedBy);
  const jobs = { ...search, states, before: lastId + 1, isNewestFirst };
  for await (const ids of walkOpenIds(store, jobs, KEYS_PER_LIST)) yield idIn(ids);
}

/**
 * Yields the ids of the jobs that match, oldest first, in chunks small enough for a short transaction each.
 * It takes no locks, so whoever acts on a chunk checks its rows again.
 */
export async function* walkJobs(
  store: Store,
  walk: Walk,
  { isNewestFirst = false } = {},
): AsyncGenerator<number[]> {
  const { states, search, endedBy } = walk;
  const condition = allOf(
    sql`state + 0 IN (${states})`,
    endedBy !== undefined && sql`COALESCE(NULLIF(finished_at, 0), created_at) <= ${endedBy}`,
  );
  for await (const piece of walkPieces(store, walk, isNewestFirst)) {
    const rows = await store.read((session) =>
      session.all<JobSize>(
        sql`SELECT id, ${FACT_BYTES} AS bytes FROM ${JOBS.by()} WHERE ${matchingAmong(piece, search)} AND ${condition}`,
      ),
    );
    const chunks = inReads(rows.toSorted((a, b) => a.id - b.id));
    yield* isNewestFirst ? chunks.toReversed() : chunks;
  }
}

/**
 * For a caller that ends the jobs. Blocked ones come first, from the newest back: the end of a job would start the one
 * behind it in its order, and the front of an order may be unblocked at any moment.
 */
export async function* walkToEnd(store: Store, walk: Walk): AsyncGenerator<number[]> {
  if (walk.states.includes(State.Blocked))
    yield* walkJobs(store, { ...walk, states: [State.Blocked] }, { isNewestFirst: true });
  yield* walkJobs(store, walk);
}

/** Leaves out the jobs that `matching` has let through, but that lack the text. */
export async function keepMatches(store: Store, ids: number[], { search }: JobSearch): Promise<number[]> {
  return search === undefined ? ids : store.read((session) => withText(session, ids, search));
}
