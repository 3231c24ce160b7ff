import { groupBy } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { sql } from '../../db/sql.js';
import { JOB_GROUPS, type JobGroupRow, JOBS } from '../schema/entities.js';

/** The job ids of every chain or every batch, by its id. It reads them all, which suits only a test's few. */
export async function readJobGroupMembers(
  session: Session,
  kind: JobGroupRow['kind'],
): Promise<Map<number, number[]>> {
  const rows = await session.all<{ jobGroupId: number; id: number | null }>(sql`
    SELECT job_group.id AS job_group_id, job.id FROM ${JOB_GROUPS} AS job_group LEFT JOIN ${JOBS} AS job ON job.job_group_id = job_group.id
    WHERE job_group.kind = ${kind} ORDER BY job_group.id, job.id`);
  const jobGroups = [...groupBy(rows, ({ jobGroupId }) => jobGroupId)];
  return new Map(
    jobGroups.map(([jobGroupId, members]) => [jobGroupId, members.flatMap(({ id }) => id ?? [])]),
  );
}
