import type { JobFilter } from '../../core/job-record.js';
import { allOf, raw, type Sql, sql } from '../../db/sql.js';
import { handlerIn, JOB_GROUPS, STEPS, WAIT_LISTS } from '../schema/entities.js';
import { STATES_OF } from '../schema/job-state.js';
import { mayHaveText } from './text-search.js';

/** What the dashboard's links can ask for beside a filter. */
export interface JobSearch extends JobFilter {
  /** One group of buried jobs with a like error. */
  errorGroup?: string;
  /** A chain or a batch. */
  jobGroup?: number;
  /** The jobs that this limit holds. */
  limitKey?: string;
  waitList?: string;
  workerId?: number;
  /** Only the jobs with lower ids. */
  before?: number;
  /** Only the jobs that had the wanted status by this time. */
  asOf?: number;
  /** Only the jobs with a failed attempt. */
  attempts?: 'failed';
}

/** Selects the ids of the job groups to which the search is confined, if it is. */
export function jobGroupsOf({ batchId, parentId, jobGroup }: JobSearch): Sql[] {
  return [
    batchId !== undefined && sql`SELECT id FROM ${JOB_GROUPS} WHERE id = ${batchId} AND kind = 'batch'`,
    parentId !== undefined && sql`SELECT step.job_group_id FROM ${STEPS} AS step WHERE job_id = ${parentId}`,
    jobGroup !== undefined && sql`SELECT id FROM ${JOB_GROUPS} WHERE id = ${jobGroup}`,
  ].filter((select) => select !== false);
}

function hadStatusBy({ status, errorGroup }: JobSearch, time: number): Sql | false {
  if (status === 'processing') return sql`started_at <= ${time}`;
  return (errorGroup !== undefined || (status ?? 'pending') !== 'pending') && sql`finished_at <= ${time}`;
}

/** With `search`, it also lets through jobs that lack the text. `withText` has the last word. */
export function matching(filter: JobSearch, state = raw('state')): Sql {
  const { status, queue, handler, errorGroup, limitKey, waitList, workerId, before, search } = filter;
  return allOf(
    status && sql`${state} IN (${STATES_OF[status]})`,
    queue !== undefined && sql`queue = ${queue}`,
    handler !== undefined && handlerIn([handler]),
    before !== undefined && sql`id < ${before}`,
    errorGroup !== undefined && sql`state IN (${STATES_OF.buried}) AND error_group = ${errorGroup}`,
    filter.asOf !== undefined && hadStatusBy(filter, filter.asOf),
    filter.attempts && sql`errors IS NOT NULL AND attempts > 0`,
    workerId !== undefined && sql`worker_id = ${workerId}`,
    waitList !== undefined && sql`wait_list = ${waitList}`,
    limitKey !== undefined &&
      sql`(SELECT limit_key FROM ${WAIT_LISTS} WHERE digest = wait_list) = ${limitKey}`,
    ...jobGroupsOf(filter).map((select) => sql`job_group_id IN (${select})`),
    search !== undefined && mayHaveText(search),
  );
}

/** The same for a statement that names its rows by id. The sum keeps a planner that takes no hints off the state index. */
export const matchingAmong = (ids: Sql, filter: JobSearch): Sql =>
  allOf(ids, matching(filter, raw('state + 0')));

/** Whether the state index alone can answer the search. */
export function isIndexed(search: JobSearch): boolean {
  return Object.entries(search).every(
    ([key, value]) => value === undefined || ['status', 'queue', 'handler', 'before'].includes(key),
  );
}
