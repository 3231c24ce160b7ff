import { digest } from './digest.js';
import { printable } from './printable.js';

/** Names the latest job of a handler with a unique or debounce key. */
export interface HandlerKey {
  handler: string;
  key: string;
}

/** Names the latest job with a unique key that belongs to a queue. */
export interface QueueKey {
  queue: string;
  key: string;
}

export type JobKey = HandlerKey | QueueKey;

/** A job's id, or its key. */
export type JobLocator = number | JobKey;

export const uniqueDigest = (job: JobKey): string =>
  'queue' in job ? digest('queue-key', job.queue, job.key) : digest('key', job.handler, job.key);

export const debounceDigest = ({ handler, key }: HandlerKey): string => digest('debounce', handler, key);

/** The digests under which a job with this key may be stored. */
export const digestsOfKey = (job: JobKey): string[] =>
  'queue' in job ? [uniqueDigest(job)] : [uniqueDigest(job), debounceDigest(job)];

/** Names the handler or the queue to which a key belongs, for a message. */
export const ownerOfKey = (job: { handler: string } | { queue: string }): string =>
  'queue' in job ? `the queue ${printable(job.queue)}` : printable(job.handler);
