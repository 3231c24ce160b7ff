import { distinct } from '../../core/collections.js';
import type { DemandKind } from '../../core/demand.js';
import { fallbackOf } from '../../core/fallback.js';
import type { WaitingFor } from '../../core/job-record.js';
import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { NOW, sql } from '../../db/sql.js';
import { serves } from '../jobs/scope.js';
import { parseAwaits, reasonOf } from '../jobs/suspensions.js';
import { readPaused } from '../limits/controls.js';
import { Limit } from '../limits/limit.js';
import { firstOn } from '../placing/orders.js';
import { type JobRow, type LimitRow, LIMITS, ORDERS, WAIT_LISTS } from '../schema/entities.js';
import { isPending, State } from '../schema/job-state.js';
import { readPublishedHandlers } from '../workers/published-handlers.js';
import { readLiveWorkers } from '../workers/roster.js';
import { BULK_WAIT } from './bulk-waits.js';

/** What it takes, beside a job's own columns, to say why it waits. The jobs table must be named `job`. */
export const WAIT_COLUMNS = sql`
  ${NOW} AS now, COALESCE((SELECT kind FROM ${WAIT_LISTS} WHERE digest = job.wait_list), ${BULK_WAIT}) AS limit_kind,
  CASE WHEN job.state = ${State.Held} THEN job.wait_list END AS held_on,
  CASE WHEN job.state = ${State.Blocked} AND job.after_id IS NULL THEN
    COALESCE((SELECT job_id FROM ${ORDERS} WHERE digest = job.wait_list), NULLIF(${firstOn(sql`job.wait_list`)}, job.id))
  END AS behind_id,
  CASE WHEN job.state = ${State.Scheduled} THEN job.awaits END AS awaited`;

/** `behindId` is the job ahead of an ordered one. */
export type WaitColumns = {
  now: number;
  limitKind: Exclude<DemandKind, 'spending'> | 'bulk' | null;
  heldOn: string | null;
  behindId: number | null;
  awaited: string | null;
};

type Wait = Pick<JobRow, 'afterId' | 'availableAt' | 'queue' | 'handler' | 'state'> & WaitColumns;

/** Gives a function that says why one of these rows waits. `localHandlers` are the ones that this process has. */
export async function explainWaits(
  session: Session,
  rows: readonly Wait[],
  localHandlers: readonly string[],
): Promise<(row: Wait) => WaitingFor | null> {
  if (!rows.some(({ state }) => isPending(state))) return () => null;
  const paused = await readPaused(session);
  const profiles = (await readLiveWorkers(session)).map(({ profile }) => profile);
  const published = await readPublishedHandlers(session);
  // With no worker to take it, a job stays on its wait list also when the limit has room again.
  const unserved = rows.filter(
    (row) => row.heldOn !== null && !profiles.some((profile) => serves(profile, row)),
  );
  const free = await listsWithRoom(session, distinct(unserved.map(({ heldOn }) => heldOn!)));
  return (row) => {
    if (!isPending(row.state)) return null;
    if (row.afterId !== null) return 'job';
    if (row.behindId !== null) return 'order';
    const awaited = reasonOf(parseAwaits(row.awaited));
    if (awaited) return awaited;
    if (row.availableAt > row.now) return 'time';
    if (paused.has(row.queue)) return 'pause';
    if (row.limitKind && row.limitKind !== 'turn' && !free.has(row.heldOn!)) return row.limitKind;
    const atQueue = profiles.filter(({ queues }) => queues?.includes(row.queue) ?? true);
    if (atQueue.length > 0) return atQueue.some((profile) => serves(profile, row)) ? 'worker' : 'handler';
    // With no worker here now, go by the handlers that workers have ever had.
    const isUnheardOf =
      published.size > 0 &&
      !published.has(row.handler) &&
      !published.has(fallbackOf(row.queue)) &&
      !localHandlers.includes(row.handler);
    return isUnheardOf ? 'handler' : 'worker';
  };
}

async function listsWithRoom(session: Session, digests: readonly string[]): Promise<Set<string>> {
  const rows = await selectEach<LimitRow & { list: string; needed: number; most: number; now: number }>(
    session,
    digests,
    (slice) => sql`
      SELECT limits.*, list.digest AS list, list.units AS needed, list.ceiling AS most, ${NOW} AS now
      FROM ${WAIT_LISTS} AS list JOIN ${LIMITS} AS limits ON limits.digest = list.limit_key WHERE list.digest IN (${slice})`,
  );
  const hasRoom = (row: (typeof rows)[number]): boolean =>
    new Limit(row, row.now).roomAt(Math.max(row.needed, 1), row.most) === row.now;
  return new Set(rows.filter(hasRoom).map(({ list }) => list));
}
