import { insertRows } from '../../db/rows.js';
import { type ArrivalRow, ARRIVALS, type JobRow } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';

/** For jobs that have just been put on their keys' wait lists. One row for each list is enough: that of its first job. */
export function recordArrivals(tx: Transaction, arrivals: readonly ArrivalRow[]): void {
  if (arrivals.length === 0) return;
  const firsts = new Map<string, ArrivalRow>();
  for (const arrival of arrivals) {
    const first = firsts.get(arrival.waitList);
    if (!first || (arrival.rank - first.rank || arrival.jobId - first.jobId) < 0)
      firsts.set(arrival.waitList, arrival);
  }
  insertRows(tx.session, ARRIVALS, [...firsts.values()]);
  tx.afterCommit.arrivals = (tx.afterCommit.arrivals ?? 0) + firsts.size;
}

/**
 * For jobs that this transaction ends or changes, as they stood before. A held job may have been the first of its wait
 * list, and have kept others back. The list's limits are woken after the commit, so they need not be locked here.
 */
export function recordDepartures(
  tx: Transaction,
  jobs: readonly Pick<JobRow, 'id' | 'state' | 'waitList'>[],
): void {
  recordArrivals(
    tx,
    jobs
      .filter(({ state }) => state === State.Held)
      .map(({ id, waitList }) => ({
        jobId: id,
        kind: 'left',
        waitList: waitList!,
        queue: '',
        handler: '',
        rank: 0,
      })),
  );
}
