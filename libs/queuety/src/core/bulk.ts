/** One of the jobs that `handleBulk` is given. Only the first `complete` or `fail` counts. */
export interface BulkJob<Payload = unknown, Result = unknown> {
  readonly id: number;
  readonly payload: Payload;
  /** Counts from 1. The jobs of one call may be on different attempts. */
  readonly attempt: number;
  /** What `metadata.capture` or `withMetadata` gave the dispatch, or `undefined`. */
  readonly metadata: unknown;
  /** Completes this job now, even if the call throws later. */
  complete(result?: Result): void;
  /** Fails this job's attempt now, and leaves the other jobs alone. */
  fail(error: unknown): void;
}

/** What all jobs of one `handleBulk` call have in common. */
export interface BulkContext {
  readonly name: string;
  readonly queue: string;
  readonly shard: string;
  /** Aborts at the timeout, when a shutdown runs out of time, and when every job that is left has been cancelled. */
  readonly signal: AbortSignal;
}

/** What is stored with a job of a bulk handler, so that a process without the handler can tell when its call is due. */
export interface StoredBulk {
  size: number;
  waitMs: number;
  /** A digest of all that the jobs of one call must have in common. It is empty if there is nothing. */
  key: string;
}
