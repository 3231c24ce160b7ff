import { distinct, idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { sql } from '../../db/sql.js';
import { JOB_GROUPS, type JobGroupRow, RESULTS, STEPS } from '../schema/entities.js';
import { measureResults } from './children.js';
import { IS_CALL } from './read-steps.js';

interface Size {
  id: number;
  /** `null` if there is no outcome yet. */
  bytes: number | null;
}

/**
 * Returns about how many bytes of outcomes each job's next run reads, or nothing for a job that has made no call. That
 * includes the results of children that have all completed, which the run is about to take.
 */
export async function measureSteps(
  session: Session,
  jobIds: readonly number[],
): Promise<(number | undefined)[]> {
  const steps = await selectEach<Size & { jobGroupId: number | null }>(
    session,
    jobIds,
    (slice) => sql`
      SELECT job_id AS id, job_group_id, SUM(LENGTH(outcome)) AS bytes FROM ${STEPS.by()}
      WHERE job_id IN (${slice}) AND ${IS_CALL} GROUP BY job_id, job_group_id`,
  );
  const spawns = steps.filter(({ jobGroupId }) => jobGroupId !== null);
  const [parts, completed] = await Promise.all([
    selectEach<Size>(
      session,
      distinct(idsOf(spawns)),
      (slice) => sql`
        SELECT job_id AS id, SUM(LENGTH(items)) AS bytes FROM ${RESULTS.by()} WHERE job_id IN (${slice}) GROUP BY job_id`,
    ),
    selectEach<JobGroupRow>(
      session,
      spawns.filter(({ bytes }) => bytes === null).map(({ jobGroupId }) => jobGroupId),
      (slice) => sql`SELECT * FROM ${JOB_GROUPS.by()} WHERE id IN (${slice}) AND completed = total`,
    ),
  ]);
  const untaken = await Promise.all(
    completed.map(async (jobGroup) => ({
      id: jobGroup.parentId!,
      bytes: await measureResults(session, jobGroup),
    })),
  );
  const sizes = new Map<number, number>();
  for (const { id, bytes } of [...steps, ...parts, ...untaken])
    sizes.set(id, (sizes.get(id) ?? 0) + Number(bytes));
  return jobIds.map((id) => sizes.get(id));
}
