import { ownerOfKey } from './job-keys.js';
import type { JobRecord } from './job-record.js';

/** The base of every error that Queuety raises. Its message never holds a payload or a password. */
export class QueuetyException extends Error {
  override name = 'QueuetyException';
}

/** An option, name, payload or class that Queuety refuses. Nothing was stored. */
export class InvalidInputException extends QueuetyException {
  override name = 'InvalidInputException';
}

export class JobNotFoundException extends QueuetyException {
  override name = 'JobNotFoundException';

  /** A key often comes from a payload, so the message names only its handler or its queue. */
  constructor(job: number | { handler: string } | { queue: string }) {
    const which = typeof job === 'number' ? job : `of ${ownerOfKey(job)} with that key`;
    super(`There is no job ${which}. It never existed, or it was deleted or purged.`);
  }
}

/** A job that was waited for has no result: it was buried or cancelled, or its result could not be stored. */
export class JobFailedException extends QueuetyException {
  override name = 'JobFailedException';
  declare readonly job: JobRecord;

  constructor(job: JobRecord) {
    const { id, handler, status, lastError } = job;
    const fate = status === 'completed' ? 'completed, but its result could not be stored' : `was ${status}`;
    const reason = lastError ? ` ${lastError.name}: ${lastError.message}` : '';
    super(`Job ${id} (${handler}) ${fate}.${reason}`);
    // Not enumerable, so that a logger does not print the payload.
    Object.defineProperty(this, 'job', { value: job });
  }
}

/** The job's status does not allow what was asked. */
export class JobStatusException extends QueuetyException {
  override name = 'JobStatusException';
}

/**
 * - `conflict`: rolled back because of another transaction, so it is safe to repeat.
 * - `refused`: the server rejected the statement, with an error that is known to mean that nothing was written.
 * - `unavailable`: anything else, as when the server is away, full or read-only. A write may have committed.
 */
export type DatabaseFault = 'conflict' | 'unavailable' | 'refused';

export class DatabaseException extends QueuetyException {
  override name = 'DatabaseException';

  constructor(
    message: string,
    readonly fault: DatabaseFault,
    readonly code?: string,
  ) {
    super(message);
  }
}

/** The server rejected what one row holds, so the other rows of the write may succeed without it. */
export class RowRefusedException extends DatabaseException {
  constructor(message: string, code?: string) {
    super(message, 'refused', code);
  }
}

export class MissingTableException extends DatabaseException {
  constructor(message: string, code?: string) {
    super(message, 'refused', code);
  }
}

export class TimeoutException extends QueuetyException {
  override name = 'TimeoutException';
}

export class BudgetExceededException extends QueuetyException {
  override name = 'BudgetExceededException';
}

export class WorkerLostException extends QueuetyException {
  override name = 'WorkerLostException';
}

export class CancelledException extends QueuetyException {
  override name = 'CancelledException';
}

/** The queue is encrypted, and this process lacks the key for what it was asked to read or write. */
export class MissingKeyException extends QueuetyException {
  override name = 'MissingKeyException';
}

/** An encrypted value has been altered, or moved from another row. */
export class DamagedValueException extends QueuetyException {
  override name = 'DamagedValueException';
}

export class ExpiredException extends QueuetyException {
  override name = 'ExpiredException';
}

// A brand, because `instanceof` fails between the ESM and the CommonJS copy of this package.
const UNRECOVERABLE = Symbol.for('queuety.unrecoverable');

/** Throw this from a handler to bury the job at once, whatever attempts it has left. */
export class UnrecoverableException extends QueuetyException {
  override name = this.constructor.name;

  get [UNRECOVERABLE](): true {
    return true;
  }
}

export function asUnrecoverable<E extends Error>(error: E): E {
  return Object.defineProperty(error, UNRECOVERABLE, { value: true });
}

export function isUnrecoverable(thrown: unknown): boolean {
  try {
    return (thrown as UnrecoverableException | undefined)?.[UNRECOVERABLE] === true;
  } catch {
    return false;
  }
}

export function hasFault(error: unknown, fault: DatabaseFault): error is DatabaseException {
  return error instanceof DatabaseException && error.fault === fault;
}

/** Whether a failed write is known to have stored nothing, for a reason that may lie in just one of its jobs. */
export function mayBlameOneJob(error: unknown): boolean {
  return (
    error instanceof RowRefusedException ||
    error instanceof InvalidInputException ||
    error instanceof MissingKeyException ||
    error instanceof DamagedValueException ||
    hasFault(error, 'conflict')
  );
}
