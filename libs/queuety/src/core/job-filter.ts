import type { Duration } from './duration.js';
import type { HandlerRef, JobRef } from './job-item.js';
import type { JobStatus, WaitingFor } from './job-record.js';

/** Chooses the jobs that match all of its fields. */
export interface JobFilter {
  /** Only the jobs with these ids, of which there may be 1,000. An empty list matches no job. */
  ids?: readonly number[];
  /** One status, or any of a list. */
  status?: JobStatus | readonly JobStatus[];
  queue?: string;
  handler?: HandlerRef;
  /** One of the job's tags, compared exactly. */
  tag?: string | number;
  /** The name of the schedule that has made the job. */
  schedule?: string;
  /** Only the pending jobs that wait for this. */
  waitingFor?: WaitingFor;
  /** Only the pending jobs whose time has come, or only those whose time has not. */
  isDue?: boolean;
  /** Only the jobs that were dispatched at or after this time. A duration means that long ago. */
  since?: Date | Duration;
  /** Only the jobs that were dispatched before this time. A duration means that long ago. */
  until?: Date | Duration;
  /** Text in the payload, the metadata or the last error, in any case. `"id": 47` matches that whole value only. */
  search?: string;
  /** Only the jobs that owe an undo: those whose undo is still to run, or those whose undo has failed. */
  undo?: 'pending' | 'failed';
  batchId?: number;
  /** Only the children of this job. */
  parentId?: JobRef;
}
