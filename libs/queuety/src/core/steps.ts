import type { Duration } from './duration.js';
import type { JobDescription, ResultOf, Runnable } from './job-item.js';
import type { Class } from './job-middleware.js';

export type StepKind = 'step' | 'sleep' | 'waitFor' | 'child' | 'children';

export interface StepRecord {
  name: string;
  kind: StepKind;
  /** `cancelled` if its job ended while it waited. */
  status: 'waiting' | 'completed' | 'failed' | 'cancelled';
  startedAt: Date;
  finishedAt: Date | null;
}

export interface StepOptions {
  /**
   * A transaction of the app, as `inTransaction` takes it. The step is recorded in it. The default is the ambient
   * transaction, and `null` opts out of that.
   */
  manager?: object | null;
}

export interface WaitOptions {
  /** The default is the step's name. */
  event?: string | readonly string[];
  timeout?: Duration | Date;
}

export interface ReceivedEvent<Data = unknown> {
  event: string;
  data: Data;
}

/** A child that is given as an instance of a job class, or by its handler's class. */
type TypedChild<H> = H | (JobDescription & { handler: Class<H> });

/** The calls whose outcomes are stored. `handle` runs again from the top, and a finished call then gives its outcome. */
export interface Steps {
  /** Runs `work` unless it has finished before, and resolves when its result has been committed. */
  step<T>(name: string, work: () => T | PromiseLike<T>, options?: StepOptions): Promise<T>;
  /** Suspends the job, which holds no slot meanwhile. */
  sleep(name: string, until: Duration | Date): Promise<void>;
  /** Suspends the job until `send` gives it the event. Resolves to `null` at the timeout. */
  waitFor<Data = unknown>(name: string, options?: WaitOptions): Promise<ReceivedEvent<Data> | null>;
  /** Dispatches a job, and suspends this one until it has the result. */
  child<H extends Runnable>(name: string, job: TypedChild<H>): Promise<ResultOf<H>>;
  child<Result = unknown>(name: string, job: JobDescription): Promise<Result>;
  /** The same for many jobs, which are stored all or none. The results are in their order. */
  children<H extends Runnable>(name: string, jobs: readonly TypedChild<H>[]): Promise<ResultOf<H>[]>;
  children<Result = unknown>(name: string, jobs: readonly (JobDescription | Runnable)[]): Promise<Result[]>;
}

/** What a run of a workflow tells its attempt. */
export type StepNews =
  /** The handler has made its first durable call. */
  | 'began'
  /** The run waits until other jobs leave it memory for its stored outcomes. That time is not the job's. */
  | 'paused'
  /** A call has finished, or the pause is over. The timeout starts again. */
  | 'went-on';

/** What a suspended job waits for. It goes on when any one of these has come. */
export interface Suspension {
  dueAt: number | null;
  events: string[];
  /** Of its children. */
  jobGroupIds: number[];
}
