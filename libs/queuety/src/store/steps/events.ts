import { JobNotFoundException, JobStatusException } from '../../core/exceptions.js';
import type { JobLocator } from '../../core/job-keys.js';
import { deleteRows, insertRows, upsertRows } from '../../db/rows.js';
import { NOW, sql } from '../../db/sql.js';
import { readStates } from '../jobs/job-facts.js';
import { askToResume } from '../jobs/suspensions.js';
import { type EventRow, EVENTS, type StepRow, STEPS } from '../schema/entities.js';
import { hasEnded, statusOf } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';
import { locateJob } from '../unique/locate-job.js';
import { finished, newStep, type Wait } from './step-writes.js';

export type NewEvent = Pick<EventRow, 'name' | 'payload'> & { job: JobLocator };

/** It locks nothing, so it can be part of the app's transaction. */
export async function sendEvent(tx: Transaction, { job, ...event }: NewEvent): Promise<void> {
  const jobId = await locateJob(tx, job);
  if (jobId === undefined) throw new JobNotFoundException(job);
  const state = (await readStates(tx, [jobId])).get(jobId);
  if (state === undefined) throw new JobNotFoundException(jobId);
  if (hasEnded(state))
    throw new JobStatusException(
      `Job ${jobId} is ${statusOf(state)}. Only a pending or processing job can be sent an event.`,
    );
  insertRows(tx.session, EVENTS, [{ ...event, jobId, sentAt: NOW }]);
  askToResume(tx, [jobId]);
}

/** The job must be locked. An event is deleted by the transaction that makes it a step's outcome, so it is used once. */
export async function wait(
  tx: Transaction,
  write: Wait,
  stored: StepRow | undefined,
  now: number,
): Promise<StepRow> {
  const { delayMs, dueAt = delayMs === undefined ? null : now + delayMs } = write;
  let row = stored ?? { ...newStep(write, now), dueAt };
  const isDue = (row.dueAt ?? Infinity) <= now;
  const event = await readOldest(tx, write);
  // One that came after the timeout is left for a later wait, however late the job has resumed.
  if (event && (!isDue || event.sentAt <= Math.max(row.dueAt!, row.startedAt))) {
    deleteRows(tx.session, EVENTS, [event.id]);
    const outcome = `{"event":${JSON.stringify(event.name)},"data":${event.payload}}`;
    row = finished(row, write, { status: 'completed', outcome }, now);
  } else if (isDue) {
    row = finished(row, write, { status: 'completed', outcome: 'null' }, now);
  }
  if (row !== stored) upsertRows(tx.session, STEPS, [row]);
  return row;
}

async function readOldest({ session }: Transaction, { job, events }: Wait): Promise<EventRow | undefined> {
  const firsts = await Promise.all(
    events.map((name) =>
      session.all<EventRow>(sql`
        SELECT * FROM ${EVENTS.by('job')} WHERE job_id = ${job.id} AND name = ${name} ORDER BY sent_at, id LIMIT 1`),
    ),
  );
  return firsts.flat().toSorted((a, b) => a.sentAt - b.sentAt || a.id - b.id)[0];
}
