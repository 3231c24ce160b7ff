import type { Session } from '../../db/driver.js';
import { allOf, columns, sql } from '../../db/sql.js';
import { type MetricRow, METRICS } from '../schema/entities.js';

export type Activity = Pick<MetricRow, 'completed' | 'failed' | 'runMicros' | 'waitMs'>;

/** The attempts that ended since the minute `from`, added up for each minute or each handler. */
export function readActivity<Key extends 'minuteAt' | 'handler'>(
  session: Session,
  key: Key,
  from: number,
  { queue, handler }: { queue?: string; handler?: string },
): Promise<(Activity & Pick<MetricRow, Key>)[]> {
  const wanted = allOf(
    sql`minute_at >= ${from}`,
    queue !== undefined && sql`queue = ${queue}`,
    handler !== undefined && sql`handler = ${handler}`,
  );
  return session.all(sql`
    SELECT ${columns([key])}, SUM(completed) AS completed, SUM(failed) AS failed,
      SUM(run_micros) AS run_micros, SUM(wait_ms) AS wait_ms
    FROM ${METRICS} WHERE ${wanted} GROUP BY ${columns([key])}`);
}
