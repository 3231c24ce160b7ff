import { updateRows } from '../rows.js';
import { BY_ID_IN_STATE, handlerIn, JOBS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import { NOW, sql } from '../sql.js';
import type { Store } from '../store.js';
import { isStill } from './fetched-job.js';
import { type EarlierSearch, lastOfEachRank, LEASE_MS, NEARBY_IDS, ORDER_MS } from './leases.js';

const MOST_READ = 1000;

/**
 * Returns whether a job before one of these in its queue has yet to get its order key. A lease on one that has lasted
 * for long is ended, since its worker may be dead or frozen. A job with a unique key or a loss may be out of reach
 * for long, and counts only while it is leased.
 */
export function isEarlierUnordered(
  store: Store,
  { jobs, handlers, workerId }: Omit<EarlierSearch, 'limitedHandlers'>,
): Promise<boolean> {
  const isOld = sql`leased_until > 1 AND leased_until <= ${NOW} + ${LEASE_MS - ORDER_MS}`;
  return store.read(async (session) => {
    const lookups = lastOfEachRank(jobs).map(({ queue, rank, id }) =>
      session.all<{ id: number; isOld: number }>(sql`
        SELECT id, ${isOld} AS is_old FROM ${JOBS.by('state')}
        WHERE state = ${State.Ready} AND queue = ${queue} AND priority_rank = ${rank} AND id > ${id - NEARBY_IDS} AND id < ${id}
          AND ${handlerIn(handlers)} AND worker_id <> ${workerId} AND COALESCE(options, '') NOT LIKE ${'%"orderKey"%'}
          AND (leased_until > 1 OR losses = 0 AND unique_key IS NULL)
        ORDER BY ${BY_ID_IN_STATE} LIMIT ${MOST_READ}`),
    );
    const earlier = (await Promise.all(lookups)).flat();
    const stale = earlier.filter((job) => job.isOld);
    // Not zero, so that whoever leases them next treats them as suspects.
    updateRows(session, JOBS, stale, { leasedUntil: 1 }, sql`AND ${isStill(State.Ready)} AND ${isOld}`);
    return earlier.length > 0;
  });
}
