import type { Session } from '../../db/driver.js';
import { NOW, sql } from '../../db/sql.js';
import { HOOKS, JOBS, SCHEDULES } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import { GIVEN_UP } from '../workers/hooks.js';

export const OVERDUE_MS = 10_000;

/** Returns how many jobs each worker has as processing. */
export function countProcessing(session: Session): Promise<{ workerId: number; count: number }[]> {
  return session.all(
    sql`SELECT worker_id, COUNT(*) AS count FROM ${JOBS.by('state')} WHERE state = ${State.Processing} GROUP BY worker_id`,
  );
}

export async function readOverdueSchedules(session: Session, limit: number): Promise<string[]> {
  const rows = await session.all<{ name: string }>(sql`
    SELECT name FROM ${SCHEDULES.by('next')} WHERE next_at < ${NOW} - ${OVERDUE_MS} AND paused = 0 ORDER BY next_at LIMIT ${limit}`);
  return rows.map(({ name }) => name);
}

/** Returns, for each handler, how many jobs have an undo that has failed. */
export function countFailedUndos(
  session: Session,
  limit: number,
): Promise<{ handler: string; count: number }[]> {
  return session.all(sql`
    SELECT target AS handler, COUNT(*) AS count FROM ${HOOKS.by('worker')}
    WHERE worker_id = ${GIVEN_UP} AND kind = 'undo' GROUP BY target ORDER BY target LIMIT ${limit}`);
}
