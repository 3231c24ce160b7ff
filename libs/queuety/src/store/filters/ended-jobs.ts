import { chunks, idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { join, raw, Sql, sql } from '../../db/sql.js';
import { totalParts } from '../jobs/totals.js';
import { type JobKind, JOBS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import { type JobSearch, matching } from './job-filter.js';

const KINDS_PER_STATEMENT = 100;

/** The condition is that of the index, which SQLite uses only if a statement repeats it. */
export const ENDED_JOBS = sql`${JOBS.by('handler')} WHERE state >= ${State.Completed}`;

/**
 * What follows FROM in a read of one kind's jobs in the order of their ids, beginning after `fromId`.
 *
 * PostgreSQL's order names the queue too, which keeps its planner off the primary key. MariaDB's must not, because it
 * would then sort all jobs of the kind.
 */
export function endedJobsOf(
  { state, handler, queue }: JobKind,
  direction: 'ASC' | 'DESC',
  fromId: number,
): Sql {
  return new Sql((spelling) => {
    const { dialect } = spelling;
    const order = dialect.engine === 'postgres' ? `queue ${direction}, id ${direction}` : `id ${direction}`;
    return sql`
      ${ENDED_JOBS} AND state = ${state} AND handler = ${handler} AND ${dialect.equalsInOrder(raw('queue'), sql`${queue}`)}
        AND id ${raw(direction === 'ASC' ? '>' : '<')} ${fromId} ORDER BY ${raw(order)}`.spell(spelling);
  });
}

export interface EndedJobs extends Pick<JobSearch, 'queue' | 'handler'> {
  states: readonly State[];
  before: number;
}

/** The newest such jobs, newest first. The totals say which kinds of job there are, and each kind takes one seek. */
export async function readEndedIds(
  session: Session,
  { states, queue, handler, before }: EndedJobs,
  limit: number,
): Promise<number[]> {
  const kinds = await session.all<JobKind>(sql`
    SELECT state, handler, queue FROM (${totalParts(sql`state IN (${states}) AND ${matching({ queue, handler })}`)}) AS parts
    GROUP BY state, handler, queue HAVING SUM(jobs) <> 0`);
  const newestOf = (kind: JobKind): Sql =>
    session.dialect.unionPart(sql`SELECT id FROM ${endedJobsOf(kind, 'DESC', before)} LIMIT ${limit}`);
  const reads = chunks(kinds, KINDS_PER_STATEMENT).map((slice) =>
    session.all<{ id: number }>(
      sql`SELECT id FROM (${join(slice.map(newestOf), ' UNION ALL ')}) AS newest ORDER BY id DESC LIMIT ${limit}`,
    ),
  );
  return idsOf((await Promise.all(reads)).flat())
    .toSorted((a, b) => b - a)
    .slice(0, limit);
}
