import type { JobError } from './job-error.js';

export interface JobIdentity {
  id: number;
  handler: string;
  queue: string;
}

/** Present when the event ends a run in this process. */
export interface AttemptTiming {
  runMs: number;
  /** From when the job was due until it was claimed. */
  waitMs: number;
}

type JobEvent<Type extends string, Details = unknown> = { type: Type } & JobIdentity & Details;

/** An event has a `shard` if the app has the `shards` option. */
export type QueuetyEvent = { shard?: string } & (
  | JobEvent<'dispatched'>
  | { type: 'dispatch-failed'; handler: string; error: JobError }
  | JobEvent<'started', { attempt: number }>
  | JobEvent<'progress', { attempt: number; progress: unknown }>
  | JobEvent<'completed', { attempt: number; timing?: AttemptTiming }>
  | JobEvent<'retrying', { attempt: number; error: JobError; delayMs: number; timing?: AttemptTiming }>
  | JobEvent<'released', { delayMs: number }>
  | JobEvent<'suspended', { waitingFor: 'time' | 'event' | 'job' }>
  | JobEvent<'buried', { attempt: number; error: JobError; timing?: AttemptTiming }>
  | JobEvent<'cancelled'>
  | JobEvent<'restarted', { delayMs: number }>
  | JobEvent<'undone'>
  | JobEvent<'undo-failed', { error: JobError }>
  | JobEvent<'recovered', { attempt: number }>
);

export function identityOf({ id, handler, queue }: JobIdentity): JobIdentity {
  return { id, handler, queue };
}

/** An event as the store makes it. One that is logged has its job's stored options, for the metadata in them. */
export type Announcement = QueuetyEvent & { options?: string | null };

export function subjectOf({ id, handler, queue, options }: JobIdentity & { options: string | null }) {
  return { id, handler, queue, options };
}
