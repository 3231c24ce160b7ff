import { allOf, join, type Sql, sql } from '../../db/sql.js';
import { ofHandlers } from '../jobs/scope.js';
import { RANKS, State } from '../schema/job-state.js';
import type { QueueRead } from './statements.js';

/** The jobs that a read may pick. The state index has every column of this condition. */
export function readyJobs({ queue, after }: Omit<QueueRead, 'count'>, handlers: readonly string[]): Sql {
  const ranges = after && RANKS.map((rank) => sql`(priority_rank = ${rank} AND id > ${after[rank]!})`);
  return allOf(
    sql`state = ${State.Ready} AND queue = ${queue} AND ${ofHandlers(handlers)}`,
    ranges && sql`(${join(ranges, ' OR ')})`,
  );
}
