import { idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { type Sql, sql } from '../../db/sql.js';
import { vaultOf } from '../encryption/vault-of.js';
import { type JobRow, JOBS, ORDERS, WAIT_LISTS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import { fieldsOf, parseStored } from '../schema/stored-json.js';

/** Each costs a row read. Past this many, the counts are partial. */
const MOST_COUNTED = 100_000;
const MOST_KEYS = 500;

const jobsIn = (state: State): Sql =>
  sql`(SELECT id, wait_list FROM ${JOBS.by('state')} WHERE state = ${state} LIMIT ${MOST_COUNTED}) AS job`;

async function isPartial(session: Session, state: State): Promise<boolean> {
  const more = await session.all(
    sql`SELECT id FROM ${JOBS.by('state')} WHERE state = ${state} LIMIT 1 OFFSET ${MOST_COUNTED}`,
  );
  return more.length > 0;
}

/** Returns how many jobs each limit holds. */
export async function countHeldJobs(
  session: Session,
): Promise<{ counts: Map<string, number>; isPartial: boolean }> {
  const rows = await session.all<{ limitKey: string; count: number }>(sql`
    SELECT limit_key, COUNT(*) AS count FROM ${jobsIn(State.Held)} JOIN ${WAIT_LISTS} ON digest = wait_list GROUP BY limit_key`);
  return {
    counts: new Map(rows.map(({ limitKey, count }) => [limitKey, count])),
    isPartial: await isPartial(session, State.Held),
  };
}

/** A key with jobs that wait their turn, or that wait behind its first job. */
export interface WaitingKey extends Pick<JobRow, 'queue' | 'handler'> {
  kind: 'fair' | 'order';
  /** Empty for the jobs without a key. */
  key: string;
  waitList: string;
  count: number;
  /** The job that holds an order up. */
  holderId: number | null;
}

/** Of each kind, those with the most jobs. */
export async function readWaitingKeys(session: Session): Promise<{ keys: WaitingKey[]; isPartial: boolean }> {
  const read = async (kind: WaitingKey['kind'], state: State, joined: Sql, holder: Sql) => {
    const lists = await session.all<{
      waitList: string;
      count: number;
      id: number;
      holderId: number | null;
    }>(sql`
      SELECT wait_list, COUNT(*) AS count, MIN(id) AS id, ${holder} AS holder_id FROM ${jobsIn(state)} JOIN ${joined}
      GROUP BY wait_list ORDER BY COUNT(*) DESC LIMIT ${MOST_KEYS + 1}`);
    const jobs = await selectEach<Pick<JobRow, 'id' | 'queue' | 'handler' | 'options'>>(
      session,
      idsOf(lists),
      (slice) => sql`SELECT id, queue, handler, options FROM ${JOBS} WHERE id IN (${slice})`,
    );
    const keys = jobs.map(({ id, queue, handler, options }): WaitingKey => {
      const { waitList, count, holderId } = lists.find((list) => list.id === id)!;
      const { [`${kind}Key`]: key = '' } = fieldsOf(parseStored(options));
      return {
        kind,
        key: vaultOf(session).reveal(String(key ?? '')),
        waitList,
        count,
        holderId,
        queue,
        handler,
      };
    });
    return { keys, isPartial: lists.length > MOST_KEYS || (await isPartial(session, state)) };
  };
  const fair = await read(
    'fair',
    State.Held,
    sql`${WAIT_LISTS} ON digest = wait_list AND is_fair = 1`,
    sql`NULL`,
  );
  const ordered = await read('order', State.Blocked, sql`${ORDERS} ON digest = wait_list`, sql`MIN(job_id)`);
  return { keys: [...fair.keys, ...ordered.keys], isPartial: fair.isPartial || ordered.isPartial };
}
