import { idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { type Sql, sql } from '../../db/sql.js';
import { type JobSearch, matching } from '../filters/job-filter.js';
import { openStatesOf, readOpenIds } from '../filters/open-jobs.js';
import { JOB_GROUPS, JOBS } from '../schema/entities.js';

const RECENT_IDS = 5000;

/** The ids of the newest matching jobs below `before`, for a search that `isIndexed`. */
export async function listJobIds(
  session: Session,
  search: JobSearch,
  before: number | undefined,
  limit: number,
): Promise<number[]> {
  const select = async (table: Sql, range: Sql, count: number): Promise<number[]> => {
    const rows = await session.all<{ id: number }>(
      sql`SELECT id FROM ${table} WHERE ${range} AND ${matching(search)} ORDER BY id DESC LIMIT ${count}`,
    );
    return idsOf(rows);
  };
  const top =
    before ?? (await session.all<{ id: number | null }>(sql`SELECT MAX(id) + 1 AS id FROM ${JOBS}`))[0]!.id;
  if (top === null) return [];

  // No index is in id order. Most pages are found among the newest rows; for the rest, the index is sorted.
  const floor = top - RECENT_IDS;
  const recent = await select(JOBS.by(), sql`id < ${top} AND id >= ${floor}`, limit);
  if (recent.length === limit || floor <= 1) return recent;
  const states = openStatesOf(search);
  if (states) {
    const older = { ...search, states, before: floor, isNewestFirst: true };
    return [...recent, ...(await readOpenIds(session, older, limit - recent.length))];
  }
  const isFiltered = Object.values(search).some((value) => value !== undefined);
  return [
    ...recent,
    ...(await select(JOBS.by(isFiltered ? 'state' : undefined), sql`id < ${floor}`, limit - recent.length)),
  ];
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
