import type { Session } from '../driver.js';
import { REVISION } from '../limits/controls.js';
import { nextWakeAt } from '../limits/read-wait-lists.js';
import { ARRIVALS, EXPIRIES, JOBS } from '../schema/entities.js';
import { State, WAITS_FOR_TIME } from '../schema/job-state.js';
import { NOW, Sql, sql } from '../sql.js';
import { type HookTargets, unownedHooks } from '../workers/hooks.js';
import { isStill } from './fetched-job.js';
import { anyIncoming } from './incoming.js';
import { isNotLeased } from './leases.js';
import { inScope, ofHandlers, ofQueues, type Scope } from './scope.js';

/** What comes back with every claim. */
export interface ServerState {
  now: number;
  /** Of the controls. */
  revision: number;
}

export interface Poll extends ServerState {
  /** A queue with ready jobs that the worker did not know of. */
  queue: string | null;
  lastId: number | null;
  nextDueAt: number | null;
  nextWakeAt: number | null;
  hookId: number | null;
  incomingId: number | null;
  arrivalId: number | null;
  nextExpiryAt: number | null;
}

export interface PollSearch {
  workerId: number;
  scope: Scope;
  /** Paused queues, and those that are known already. */
  excluded: readonly string[];
  /** Looks only at the jobs after this id. */
  afterId?: number;
}

export const SERVER_STATE = sql`SELECT ${NOW} AS now, ${REVISION} AS revision`;

function readyQueues({ workerId, scope, excluded, afterId }: PollSearch, after: string, limit: number): Sql {
  const jobs = sql`${ofHandlers(scope)} AND ${isNotLeased(workerId)}`;
  if (afterId !== undefined) {
    return sql`
      SELECT queue FROM ${JOBS.by()} WHERE id > ${afterId} AND ${isStill(State.Ready)} AND queue > ${after}
        AND ${ofQueues(scope, excluded)} AND ${jobs}
      ORDER BY id LIMIT ${limit}`;
  }
  const search = { after, only: scope.queues, excluded, jobs, limit };
  return new Sql((spelling) => spelling.dialect.findQueues(search).spell(spelling));
}

/** Everything that an idle worker needs to know, in one statement however many queues there are. */
export function pollStatement(search: PollSearch, paused: Iterable<string>, hooks: HookTargets): Sql {
  return sql`
    ${SERVER_STATE},
      (${readyQueues(search, '', 1)}) AS queue,
      (SELECT id FROM ${JOBS.by()} ORDER BY id DESC LIMIT 1) AS last_id,
      (SELECT wait_order FROM ${JOBS.by('wait')} WHERE wait_list = ${WAITS_FOR_TIME} ORDER BY wait_order LIMIT 1)
        AS next_due_at,
      ${nextWakeAt(inScope(search.scope, paused))} AS next_wake_at,
      (${unownedHooks(hooks, 1)}) AS hook_id,
      (${anyIncoming(search.scope.handlers)}) AS incoming_id,
      (SELECT id FROM ${ARRIVALS.by()} ORDER BY id LIMIT 1) AS arrival_id,
      (SELECT due_at FROM ${EXPIRIES.by('due')} ORDER BY due_at LIMIT 1) AS next_expiry_at`;
}

const ROWS_PER_STEP = 100;
const MOST_ROWS_PER_STEP = 3200;
const MOST_STEPS = 16;

/** About `most` more queues with ready jobs, by name, from `after` on. */
export async function findReadyQueues(
  session: Session,
  search: PollSearch,
  after: string,
  most: number,
): Promise<string[]> {
  const found = new Set<string>();
  // A step may see many jobs of one queue, or a few each of many. Only the second makes longer steps worthwhile.
  for (let step = 0, from = after, limit = ROWS_PER_STEP; step < MOST_STEPS && found.size < most; step++) {
    const rows = await session.all<{ queue: string; jobs: number }>(sql`
      SELECT queue, COUNT(*) AS jobs FROM (${readyQueues(search, from, limit)}) AS step GROUP BY queue ORDER BY queue`);
    for (const { queue } of rows) found.add((from = queue));
    if (rows.reduce((sum, { jobs }) => sum + jobs, 0) < limit) break;
    if (rows.length > 2) limit = Math.min(limit * 4, MOST_ROWS_PER_STEP);
  }
  return [...found];
}
