import { turnListOf } from '../limits/turns.js';
import { type Changes, updateRows } from '../rows.js';
import { type JobRow, JOBS } from '../schema/entities.js';
import { State, WAITS_FOR_TIME } from '../schema/job-state.js';
import type { Sql } from '../sql.js';
import type { ReadyJob, Transaction } from '../transaction.js';
import { recordArrivals } from './record-arrivals.js';
import { fairKeyOf } from './stored-options.js';

type DueJob = ReadyJob & Pick<JobRow, 'options'>;

/** Makes each job ready, or scheduled if its `availableAt` lies ahead. The rows must be locked. */
export async function makePending<Job extends DueJob & { availableAt: number }>(
  tx: Transaction,
  jobs: readonly Job[],
  changes: Changes<JobRow, Job> = {},
): Promise<void> {
  if (jobs.length === 0) return;
  const now = await tx.now();
  const availableAt = (job: Job): number => job.availableAt;
  const later = jobs.filter((job) => job.availableAt > now);
  makeReady(
    tx,
    jobs.filter((job) => job.availableAt <= now),
    { availableAt, ...changes },
  );
  updateRows(tx.session, JOBS, later, {
    state: State.Scheduled,
    waitList: WAITS_FOR_TIME,
    waitOrder: availableAt,
    availableAt,
    ...changes,
  });
  tx.afterCommit.shouldPoll ||= later.length > 0;
}

/**
 * For locked jobs that are due. A fair one goes to its key's wait list, or it would wait behind every older job. A row
 * that fails the `guard` stays as it is.
 */
export function makeReady<Job extends DueJob>(
  tx: Transaction,
  jobs: readonly Job[],
  changes: Changes<JobRow, Job> = {},
  guard?: Sql,
): void {
  const lists = new Map<Job, string>();
  for (const job of jobs) {
    const fairKey = fairKeyOf(job);
    if (fairKey !== undefined) lists.set(job, turnListOf(job, fairKey));
  }
  const ready = jobs.filter((job) => !lists.has(job));
  updateRows(
    tx.session,
    JOBS,
    ready,
    { state: State.Ready, waitList: null, waitOrder: null, ...changes },
    guard,
  );
  for (const { id, handler, queue, rank } of ready) tx.afterCommit.ready.push({ id, handler, queue, rank });
  updateRows(
    tx.session,
    JOBS,
    [...lists.keys()],
    {
      state: State.Held,
      waitList: (job) => lists.get(job),
      waitOrder: (job) => job.rank,
      ...changes,
    },
    guard,
  );
  recordArrivals(
    tx,
    [...lists].map(([{ id, queue, handler, rank }, waitList]) => ({
      jobId: id,
      kind: 'turn',
      waitList,
      queue,
      handler,
      rank,
    })),
  );
}
