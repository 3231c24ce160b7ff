import { distinct, idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { type Sql, sql } from '../../db/sql.js';
import { readEndedIds } from '../filters/ended-jobs.js';
import { type JobSearch, matchingAmong } from '../filters/job-filter.js';
import { areOpen, readOpenIds } from '../filters/open-jobs.js';
import { JOB_GROUPS, JOBS } from '../schema/entities.js';
import { hasEnded, isOver, STATES_OF } from '../schema/job-state.js';

const RECENT_IDS = 5000;

type IndexedSearch = Pick<JobSearch, 'status' | 'queue' | 'handler'>;

/** The ids of the newest matching jobs below `before`. */
export async function listJobIds(
  session: Session,
  search: IndexedSearch,
  before: number | undefined,
  limit: number,
): Promise<number[]> {
  const select = async (range: Sql): Promise<number[]> => {
    const rows = await session.all<{ id: number }>(
      sql`SELECT id FROM ${JOBS.by()} WHERE ${matchingAmong(range, search)} ORDER BY id DESC LIMIT ${limit}`,
    );
    return idsOf(rows);
  };
  const top =
    before ?? (await session.all<{ id: number | null }>(sql`SELECT MAX(id) + 1 AS id FROM ${JOBS}`))[0]!.id;
  if (top === null) return [];
  if (Object.values(search).every((value) => value === undefined)) return select(sql`id < ${top}`);

  // No other index is in id order. Most pages are found among the newest rows, which costs least.
  const floor = top - RECENT_IDS;
  const recent = await select(sql`id < ${top} AND id >= ${floor}`);
  if (recent.length === limit || floor <= 1) return recent;
  return [...recent, ...(await listOlderIds(session, search, floor, limit - recent.length))];
}

/** Open jobs are read first, so that a job that completes meanwhile is still found. */
async function listOlderIds(
  session: Session,
  { status, queue, handler }: IndexedSearch,
  before: number,
  limit: number,
): Promise<number[]> {
  const states = status ? STATES_OF[status] : Object.values(STATES_OF).flat();
  const jobs = { queue, handler, before, isNewestFirst: true };
  if (states.every(hasEnded)) return readEndedIds(session, { ...jobs, states }, limit);
  const open = await readOpenIds(
    session,
    { ...jobs, states: states.filter((state) => !isOver(state)) },
    limit,
  );
  if (areOpen(states)) return open;
  const over = await readEndedIds(session, { ...jobs, states: states.filter(isOver) }, limit);
  return distinct([...open, ...over])
    .toSorted((a, b) => b - a)
    .slice(0, limit);
}

/** Up to `limit` of a chain's links round one of them, newest first. Ids may go in steps, so links are counted. */
export async function listLinksAround(
  session: Session,
  jobGroupId: number,
  id: number,
  limit: number,
): Promise<number[]> {
  const later = await session.all<{ id: number }>(sql`
    SELECT id FROM ${JOBS.by()}
    WHERE id > ${id} AND id <= (SELECT last_job_id FROM ${JOB_GROUPS} WHERE id = ${jobGroupId}) AND job_group_id = ${jobGroupId}
    ORDER BY id LIMIT ${Math.floor(limit / 2) - 1}`);
  const links = await session.all<{ id: number }>(sql`
    SELECT id FROM ${JOBS.by()}
    WHERE id <= ${later.at(-1)?.id ?? id} AND id >= (SELECT first_job_id FROM ${JOB_GROUPS} WHERE id = ${jobGroupId}) AND job_group_id = ${jobGroupId}
    ORDER BY id DESC LIMIT ${limit}`);
  return links.map((link) => link.id);
}
