import type { Priority } from './priority.js';
import type { JobError } from './job-error.js';

export const JOB_STATUSES = ['pending', 'processing', 'completed', 'buried', 'cancelled', 'failed'] as const;

/** `failed` is reserved: nothing sets it. */
export type JobStatus = (typeof JOB_STATUSES)[number];

export type QueueStats = Record<Exclude<JobStatus, 'failed'>, number>;

export type LimitKind = 'rate-limit' | 'concurrency' | 'budget';

export const WAITING_REASONS = [
  'time',
  'event',
  'job',
  'order',
  'bulk',
  'rate-limit',
  'concurrency',
  'budget',
  'pause',
  'handler',
  'worker',
] as const;

export type WaitingFor = (typeof WAITING_REASONS)[number];

/** `pending` until a worker has run the last undo, and `failed` once an undo has used up its attempts. */
export type UndoStatus = 'pending' | 'done' | 'failed';

export interface AttemptError extends JobError {
  attempt: number;
  at: Date;
}

export interface LogLine {
  at: Date;
  attempt: number;
  text: string;
}

export interface JobRecord<Payload = unknown> {
  id: number;
  handler: string;
  queue: string;
  /** The job whose child it is. */
  parentId: number | null;
  /** The job that it still waits for. */
  after: number | null;
  batchId: number | null;
  payload: Payload;
  /** `undefined` if the job has none. */
  metadata: unknown;
  /** What `withHeaders` gave the job, or `undefined`. */
  headers: Record<string, unknown> | undefined;
  tags: string[];
  /** The name of the schedule that has made the job. */
  schedule: string | null;
  /** The name of the published event that has made the job. */
  event: string | null;
  status: JobStatus;
  priority: Priority;
  attempts: number;
  maxAttempts: number;
  createdAt: Date;
  availableAt: Date;
  startedAt: Date | null;
  finishedAt: Date | null;
  /** For a completed job whose result could not be stored, a `ResultDroppedException` with the reason. */
  lastError: JobError | null;
  /** The latest 25, oldest first. */
  errors: AttemptError[];
  /** The latest 200, oldest first. */
  logs: LogLine[];
  progress: unknown;
  result: unknown;
  /** Why a pending job is not running; `null` in every other status. */
  waitingFor: WaitingFor | null;
  /** `null` unless the job has been cancelled or buried with steps to undo. */
  undo: UndoStatus | null;
}

export type JobUpdate = Pick<JobRecord, 'id' | 'status' | 'attempts' | 'progress' | 'waitingFor'>;

export interface JobPage {
  items: JobRecord[];
  /** Pass it as `cursor` for the next page; `null` on the last one. A page of large jobs is short, and that of a search may be empty. */
  nextCursor: string | null;
}

export interface BatchRecord {
  id: number;
  total: number;
  /** Jobs that have not ended, running ones included. */
  pending: number;
  completed: number;
  buried: number;
  cancelled: number;
  createdAt: Date;
  finishedAt: Date | null;
}
