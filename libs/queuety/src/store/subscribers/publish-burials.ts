import { JobBuried } from '../../core/event-contract.js';
import type { JobIdentity } from '../../core/events.js';
import type { JobError } from '../../core/job-error.js';
import { encodePayload } from '../../core/payload.js';
import { incomingJob } from '../placing/incoming-job.js';
import { insertJobs } from '../placing/insert-jobs.js';
import { isAlert, tagsOf } from '../schema/stored-options.js';
import type { Transaction } from '../transaction.js';
import { readPublishedHandlers } from '../workers/published-handlers.js';
import { readHandlersOf } from './subscribers.js';

export interface Burial {
  job: JobIdentity & { options: string | null };
  error: JobError;
}

/** Gives each subscriber of `JobBuried` a job for each burial, in the transaction that buries. */
export async function publishBurials(tx: Transaction, burials: readonly Burial[]): Promise<void> {
  const handlers = burials.length > 0 ? await readHandlersOf(tx.session, JobBuried.name) : [];
  if (handlers.length === 0) return;
  const published = await readPublishedHandlers(tx.session);
  // An alert that fails would otherwise make alerts without end.
  const reported = burials.filter(({ job }) => !handlers.includes(job.handler) && !isAlert(job));
  const jobs = reported.flatMap(({ job, error: { name, message, stack } }) => {
    const { id, handler, queue } = job;
    const payload = encodePayload({ id, handler, queue, error: { name, message, stack } }, Infinity);
    // The alert holds the error's text, so it must be erased with the job.
    const tags = tagsOf(job);
    const options = { event: JobBuried.name, isAlert: true, ...(tags.length > 0 && { tags }) } as const;
    return handlers.map((subscriber) => incomingJob({ handler: subscriber, payload, options }, published));
  });
  await insertJobs(tx, jobs);
}
