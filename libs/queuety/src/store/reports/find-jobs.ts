import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { chunks, idsOf } from '../../core/collections.js';
import type { QueueStats } from '../../core/job-record.js';
import { KEYS_PER_LIST } from '../../db/rows.js';
import { idIn, type Sql, sql } from '../../db/sql.js';
import { hasOwnIndex, walkCandidates } from '../filters/candidates.js';
import { readSpan } from '../filters/id-span.js';
import {
  ALL_STATES,
  beyond,
  directionOf,
  isIndexed,
  jobGroupsOf,
  type JobSearch,
  matchingAmong,
  type Order,
} from '../filters/job-filter.js';
import { openStatesOf } from '../filters/open-jobs.js';
import { type JobRow, JOBS } from '../schema/entities.js';
import { statusOf } from '../schema/job-state.js';
import type { Store } from '../store.js';
import { confirmMatches } from './confirm-matches.js';
import { listJobIds } from './list-jobs.js';
import { readStats, readStatsByDueTime, statsOf } from './queue-stats.js';

const IDS_PER_PIECE = 10_000;
const PIECES_PER_PAGE = 10;
/** A scan rests for this many times as long as it has read, which leaves the database to the workers. */
const REST = 2;

export interface Found {
  ids: number[];
  /** The next page begins beyond this id. */
  next: number | null;
  /** The id at which a scan ends. */
  lastId?: number;
}

type Match = Pick<JobRow, 'id' | 'state'>;

/** Some of the jobs to look at. The next piece has only ids beyond `reached`, and a scan ends at `lastId`. */
type Piece = { conditions: Sql[]; reached: number; lastId: number };

/** Cuts the jobs that may match into pieces. */
async function* piecesOf(store: Store, search: JobSearch, order: Order): AsyncGenerator<Piece> {
  let span = await store.read((session) => readSpan(session, search, order));
  const [lastId, step] = order === 'newest' ? [span.after + 1, -1] : [span.before - 1, 1];
  const states = openStatesOf(search) ?? (hasOwnIndex(search) && ALL_STATES);
  if (states && jobGroupsOf(search).length === 0) {
    for await (const ids of walkCandidates(store, search, states, span, IDS_PER_PIECE))
      yield { conditions: chunks(ids, KEYS_PER_LIST).map(idIn), reached: ids.at(-1)!, lastId };
    return;
  }
  for (;;) {
    const rest = sql`id > ${span.after} AND id < ${span.before}`;
    // Purges leave wide gaps.
    const [first] = await store.read((session) =>
      session.all<{ id: number }>(
        sql`SELECT id FROM ${JOBS.by()} WHERE ${rest} ORDER BY id ${directionOf(order)} LIMIT 1`,
      ),
    );
    if (!first) return;
    const reached = first.id + step * Math.min(IDS_PER_PIECE - 1, Math.abs(lastId - first.id));
    const ends = [Math.min(first.id, reached), Math.max(first.id, reached)] as const;
    yield { conditions: [sql`id >= ${ends[0]} AND id <= ${ends[1]}`], reached, lastId };
    span = beyond(span, order, reached);
  }
}

/** Yields the matches a piece at a time. It stops comparing text at `most` in a piece. */
async function* scan(
  store: Store,
  search: JobSearch,
  order: Order,
  most = Infinity,
): AsyncGenerator<Omit<Piece, 'conditions'> & { jobs: Match[] }> {
  let restMs = 0;
  for await (const { conditions, ...piece } of piecesOf(store, search, order)) {
    if (restMs > 0) await sleep(restMs);
    const began = performance.now();
    const jobs = await store.read(async (session) => {
      const reads = conditions.map((condition) =>
        session.all<Match>(sql`
          SELECT id, state FROM ${JOBS.by()} WHERE ${matchingAmong(condition, search)} ORDER BY id ${directionOf(order)}`),
      );
      const rows = (await Promise.all(reads)).flat();
      const ids = new Set(await confirmMatches(session, idsOf(rows), search, most));
      return rows.filter(({ id }) => ids.has(id));
    });
    restMs = (performance.now() - began) * REST;
    yield { jobs, ...piece };
  }
}

/** A scan gives up after some pieces, so a page may be short or empty and still have a next. */
export async function findJobs(
  store: Store,
  search: JobSearch,
  limit: number,
  order: Order = 'newest',
): Promise<Found> {
  const pageOf = (ids: number[]): Found => ({
    ids: ids.slice(0, limit),
    next: ids.length > limit ? ids[limit - 1]! : null,
  });
  if (isIndexed(search))
    return pageOf(await store.read((session) => listJobIds(session, search, order, limit + 1)));
  const ids: number[] = [];
  let pieces = 0;
  for await (const { jobs, reached, lastId } of scan(store, search, order, limit + 1)) {
    ids.push(...idsOf(jobs.slice(0, limit + 1)));
    if (ids.length > limit) break;
    if (++pieces === PIECES_PER_PAGE && reached !== lastId) return { ids, next: reached, lastId };
  }
  return pageOf(ids);
}

/** Returns the id of the match that is `n`th from the newest, unless there are fewer. */
export async function findNthNewest(store: Store, search: JobSearch, n: number): Promise<number | undefined> {
  for (let [rest, left] = [search, n]; ;) {
    const { ids, next } = await findJobs(store, rest, Math.min(left, IDS_PER_PIECE));
    if ((left -= ids.length) === 0) return ids.at(-1);
    if (next === null) return undefined;
    rest = beyond(rest, 'newest', next);
  }
}

export async function countJobs(store: Store, search: JobSearch): Promise<QueueStats> {
  if (isIndexed(search)) return store.read((session) => readStats(session, search));
  const { isDue, ...rest } = search;
  if (isDue !== undefined && isIndexed(rest))
    return store.read((session) => readStatsByDueTime(session, rest, isDue));
  const counts = statsOf([]);
  for await (const { jobs } of scan(store, search, 'newest'))
    for (const { state } of jobs) counts[statusOf(state)]++;
  return counts;
}
