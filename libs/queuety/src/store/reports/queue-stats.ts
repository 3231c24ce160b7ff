import { distinct, groupBy } from '../../core/collections.js';
import type { JobStatus, QueueStats } from '../../core/job-record.js';
import type { Session } from '../../db/driver.js';
import { NOTHING, sql } from '../../db/sql.js';
import { type JobSearch, matching } from '../filters/job-filter.js';
import { readPaused } from '../limits/controls.js';
import { JOBS } from '../schema/entities.js';
import { State, STATES_OF, statusOf } from '../schema/job-state.js';
import { type PendingGroup, readOldestWaits } from './oldest-waits.js';

export interface QueueCounts extends QueueStats {
  queue: string;
  paused: boolean;
  /** The longest that a job has been due; `null` when none is. */
  oldestWaitMs: number | null;
}

interface Tally {
  state: State;
  count: number;
}

const EVERY_STATE = Object.values(STATES_OF).flat();

export function statsOf(tallies: readonly Tally[]): QueueStats {
  const stats = { pending: 0, processing: 0, completed: 0, buried: 0, cancelled: 0 };
  for (const { state, count } of tallies) stats[statusOf(state)] += count;
  return stats;
}

export async function readStats(session: Session, search: JobSearch): Promise<QueueStats> {
  // With the states named, the index can seek to a queue.
  const only = sql`WHERE state IN (${EVERY_STATE}) AND ${matching(search)}`;
  return statsOf(
    await session.all<Tally>(
      sql`SELECT state, COUNT(*) AS count FROM ${JOBS.by('state')} ${only} GROUP BY state`,
    ),
  );
}

/** Every queue that has jobs or is paused, by name. It reads the state index once, for `statuses` or whole. */
export async function readQueueCounts(
  session: Session,
  statuses?: readonly JobStatus[],
): Promise<QueueCounts[]> {
  const only = statuses ? sql`WHERE state IN (${statuses.flatMap((status) => STATES_OF[status])})` : NOTHING;
  const paused = await readPaused(session);
  const tallies = await session.all<Tally & PendingGroup>(sql`
    SELECT state, queue, COUNT(*) AS count, MIN(id) AS first_id FROM ${JOBS.by('state')} ${only}
    GROUP BY state, queue`);
  const waits = await readOldestWaits(session, tallies);
  const talliesOf = groupBy(tallies, ({ queue }) => queue);
  return distinct([...talliesOf.keys(), ...paused])
    .toSorted()
    .map((queue) => ({
      queue,
      ...statsOf(talliesOf.get(queue) ?? []),
      paused: paused.has(queue),
      oldestWaitMs: waits.get(queue) ?? null,
    }));
}

/** Returns the name alone if a job has this queue, and otherwise the queues of open jobs. It counts none of the history. */
export async function readQueuesLike(session: Session, queue: string): Promise<string[]> {
  const jobs = sql`${JOBS.by('state')} WHERE state IN (${EVERY_STATE}) AND queue = ${queue}`;
  if ((await session.all(sql`SELECT id FROM ${jobs} LIMIT 1`)).length > 0) return [queue];
  return (await readQueueCounts(session, ['pending', 'processing', 'buried'])).map((each) => each.queue);
}

/** Some of the handlers that pending jobs name, other than the given ones. */
export async function readStrangeHandlers(session: Session, known: readonly string[]): Promise<string[]> {
  const others = known.length > 0 ? sql`AND handler NOT IN (${known})` : NOTHING;
  const rows = await session.all<{ handler: string }>(
    sql`SELECT DISTINCT handler FROM ${JOBS.by('state')} WHERE state <= ${State.Ready} ${others} LIMIT 20`,
  );
  return rows.map(({ handler }) => handler);
}
