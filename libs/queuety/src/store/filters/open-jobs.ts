import { idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { raw, sql } from '../../db/sql.js';
import { JOBS } from '../schema/entities.js';
import { isOver, type State, STATES_OF } from '../schema/job-state.js';
import type { Store } from '../store.js';
import { type JobSearch, matching } from './job-filter.js';

// A job is open while it may yet run: it is pending, processing or buried. The completed and cancelled jobs are the history,
// which may have millions of rows between any two open jobs. So open jobs are found by the state index, and not by id.

/** Each page sorts the index entries of all the open jobs, so pages are large. */
const IDS_PER_PAGE = 100_000;

export const areOpen = (states: readonly State[]): boolean => !states.some(isOver);

/** Returns the states to which the search is confined, if all of them are open. */
export function openStatesOf({ status, errorGroup }: JobSearch): State[] | undefined {
  const states = status ? STATES_OF[status] : errorGroup !== undefined && STATES_OF.buried;
  return states && areOpen(states) ? states : undefined;
}

export interface OpenJobs extends Pick<JobSearch, 'queue' | 'handler'> {
  states: readonly State[];
  before: number;
  isNewestFirst: boolean;
}

/** One statement sees one moment, so it misses no job that moves from one of the states to another. */
export async function readOpenIds(
  session: Session,
  { states, queue, handler, before, isNewestFirst }: OpenJobs,
  limit: number,
  after = 0,
): Promise<number[]> {
  // The sum keeps a planner that takes no hints off the primary key.
  const id = raw('id + 0');
  const rows = await session.all<{ id: number }>(sql`
    SELECT id FROM ${JOBS.by('state')}
    WHERE state IN (${states}) AND ${matching({ queue, handler })} AND ${id} > ${after} AND ${id} < ${before}
    ORDER BY ${id} ${raw(isNewestFirst ? 'DESC' : 'ASC')} LIMIT ${limit}`);
  return idsOf(rows);
}

/** Yields the ids of all such jobs in order, up to `size` at a time. */
export async function* walkOpenIds(store: Store, jobs: OpenJobs, size: number): AsyncGenerator<number[]> {
  for (let [after, { before }] = [0, jobs]; ;) {
    const ids = await store.read((session) => readOpenIds(session, { ...jobs, before }, IDS_PER_PAGE, after));
    for (let at = 0; at < ids.length; at += size) yield ids.slice(at, at + size);
    if (ids.length < IDS_PER_PAGE) return;
    if (jobs.isNewestFirst) before = ids.at(-1)!;
    else after = ids.at(-1)!;
  }
}
