import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { chunks, idsOf } from '../../core/collections.js';
import type { QueueStats } from '../../core/job-record.js';
import { KEYS_PER_LIST } from '../../db/rows.js';
import { idIn, type Sql, sql } from '../../db/sql.js';
import { isIndexed, jobGroupsOf, type JobSearch, matchingAmong } from '../filters/job-filter.js';
import { openStatesOf, walkOpenIds } from '../filters/open-jobs.js';
import { withText } from '../filters/text-search.js';
import { JOB_GROUPS, type JobRow, JOBS } from '../schema/entities.js';
import { statusOf } from '../schema/job-state.js';
import type { Store } from '../store.js';
import { listJobIds } from './list-jobs.js';
import { readStats, statsOf } from './queue-stats.js';

const IDS_PER_PIECE = 10_000;
const PIECES_PER_PAGE = 10;
/** A scan rests for this many times as long as it has read, which leaves the database to the workers. */
const REST = 2;

export interface Found {
  ids: number[];
  /** The `before` of the next page. */
  next: number | null;
  /** The id at which a scan ends. */
  lastId?: number;
}

type Match = Pick<JobRow, 'id' | 'state'>;

/** Some of the jobs to look at. The next piece has only ids below `from`, and a scan ends at `lastId`. */
type Piece = { conditions: Sql[]; from: number; lastId: number };

/** Cuts the jobs that may match into pieces, newest first. */
async function* piecesOf(store: Store, search: JobSearch): AsyncGenerator<Piece> {
  const [jobGroups] = jobGroupsOf(search);
  const [range] = await store.read((session) =>
    session.all<{ low: number | null; high: number | null }>(
      jobGroups
        ? sql`SELECT MIN(first_job_id) AS low, MAX(last_job_id) AS high FROM ${JOB_GROUPS} WHERE id IN (${jobGroups})`
        : sql`SELECT (SELECT MIN(id) FROM ${JOBS}) AS low, (SELECT MAX(id) FROM ${JOBS}) AS high`,
    ),
  );
  const lastId = range!.low ?? Infinity;
  let before = Math.min((range!.high ?? 0) + 1, search.before ?? Infinity);
  const states = !jobGroups && openStatesOf(search);
  if (states) {
    for await (const ids of walkOpenIds(
      store,
      { ...search, states, before, isNewestFirst: true },
      IDS_PER_PIECE,
    )) {
      const from = ids.length < IDS_PER_PIECE ? lastId : ids.at(-1)!;
      yield { conditions: chunks(ids, KEYS_PER_LIST).map(idIn), from, lastId };
    }
    return;
  }
  while (before > lastId) {
    // Purges leave wide gaps.
    const [top] = await store.read((session) =>
      session.all<{ id: number }>(
        sql`SELECT id FROM ${JOBS.by()} WHERE id < ${before} ORDER BY id DESC LIMIT 1`,
      ),
    );
    const from = Math.max((top?.id ?? 0) - IDS_PER_PIECE + 1, lastId);
    yield { conditions: [sql`id >= ${from} AND id < ${before}`], from, lastId };
    before = from;
  }
}

/** Yields the matches newest first, a piece at a time. It stops comparing text at `most` in a piece. */
async function* scan(
  store: Store,
  search: JobSearch,
  most = Infinity,
): AsyncGenerator<{ jobs: Match[]; from: number; lastId: number }> {
  for await (const { conditions, from, lastId } of piecesOf(store, search)) {
    const began = performance.now();
    const jobs = await store.read(async (session) => {
      const reads = conditions.map((condition) =>
        session.all<Match>(
          sql`SELECT id, state FROM ${JOBS.by()} WHERE ${matchingAmong(condition, search)} ORDER BY id DESC`,
        ),
      );
      const rows = (await Promise.all(reads)).flat();
      const ids = new Set(await withText(session, idsOf(rows), search.search, most));
      return rows.filter(({ id }) => ids.has(id));
    });
    const restMs = (performance.now() - began) * REST;
    yield { jobs, from, lastId };
    if (from > lastId) await sleep(restMs);
  }
}

/** Newest first. A scan gives up after some pieces, so a page may be short or empty and still have a next. */
export async function findJobs(store: Store, search: JobSearch, limit: number): Promise<Found> {
  const pageOf = (ids: number[]): Found => ({
    ids: ids.slice(0, limit),
    next: ids.length > limit ? ids[limit - 1]! : null,
  });
  if (isIndexed(search)) {
    const { before, ...filter } = search;
    return pageOf(await store.read((session) => listJobIds(session, filter, before, limit + 1)));
  }
  const ids: number[] = [];
  let pieces = 0;
  for await (const { jobs, from, lastId } of scan(store, search, limit + 1)) {
    ids.push(...idsOf(jobs.slice(0, limit + 1)));
    if (ids.length > limit) break;
    if (++pieces === PIECES_PER_PAGE && from > lastId) return { ids, next: from, lastId };
  }
  return pageOf(ids);
}

export async function countJobs(store: Store, search: JobSearch): Promise<QueueStats> {
  if (isIndexed(search)) return store.read((session) => readStats(session, search));
  const counts = statsOf([]);
  for await (const { jobs } of scan(store, search)) for (const { state } of jobs) counts[statusOf(state)]++;
  return counts;
}
