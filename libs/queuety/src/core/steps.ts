import type { Backoff } from './backoff.js';
import type { Duration } from './duration.js';
import type { DataOf, EventContract, EventRef } from './event-contract.js';
import type { FirstKnown } from './handler-types.js';
import type { JobError } from './job-error.js';
import type { CheckedJob, CheckedJobs, JobList, ListedJob, ResultOfListed } from './job-item.js';
import type { UndoStatus } from './job-record.js';
import type { Stored } from './stored.js';

export type StepKind = 'step' | 'sleep' | 'waitFor' | 'child' | 'children';

export interface StepRecord {
  name: string;
  kind: StepKind;
  /** A step is `waiting` for its next attempt. A call is `cancelled` if its job has ended before the call had an outcome. */
  status: 'running' | 'waiting' | 'completed' | 'failed' | 'cancelled';
  startedAt: Date;
  finishedAt: Date | null;
  /** What the call has given the handler, or `null` unless it has completed. */
  result: unknown;
  /** The latest error of a call that has not completed, or of a step's undo until that has succeeded. */
  error: JobError | null;
  /** `null` unless the step has an `undo` and its job has been cancelled or buried. */
  undo: UndoStatus | null;
}

/** What a step's work, and its undo, are called with. */
export interface StepContext {
  /** Aborts at the step's `timeout`, and with `context.signal`. A cancellation does not abort a step that has an `undo`. */
  readonly signal: AbortSignal;
  /** An idempotency key. Every attempt at this step of this job gets the same key, and the undo gets another. */
  readonly key: string;
}

export interface StepOptions<Result = unknown> {
  /** Makes up for the step if its job is cancelled, expires or is buried. Undos run on a worker, the latest step's first. */
  undo?: (result: Result, step: StepContext) => unknown;
  /** For each attempt at the step. It takes the place of the job's timeout while the step runs. */
  timeout?: Duration;
  /** The step is retried by itself, and throws into the handler only after its last attempt. */
  maxAttempts?: number;
  /** The waits between the step's own attempts. The default is the job's backoff. */
  backoff?: Backoff;
  /**
   * A transaction of the app, as `inTransaction` takes it. The step is recorded in it. The default is the ambient
   * transaction, and `null` opts out of that.
   */
  manager?: object | null;
}

export interface WaitOptions<Event extends EventRef = EventRef> {
  /** A name or a contract, or a list of which any one ends the wait. The default is the step's name. */
  event?: Event | readonly Event[];
  timeout?: Duration | Date;
}

export interface RestartOptions {
  /** How long the job waits before it starts again. */
  delay?: Duration | Date;
}

export interface SendOptions {
  /** A job ignores every later event with the same id, also after it has ended. */
  id?: string | number;
  /** A transaction of the app, as `inTransaction` takes it. */
  manager?: object | null;
}

export interface ReceivedEvent<Data = unknown> {
  event: string;
  data: Data;
}

/** The child's contract or class gives the type. For a child that is given by name, the caller may state it. */
type ChildResult<Item, Stated> = FirstKnown<Stored<ResultOfListed<Item>>, Stated>;

type KnownResult<Item> = Item extends unknown ? FirstKnown<ResultOfListed<Item>, never> : never;

type ChildResults<Items extends JobList, Stated> = [KnownResult<Items[number]>] extends [never]
  ? Stated[]
  : { -readonly [At in keyof Items]: ChildResult<Items[At], Stated> };

/** The events of the options give the type, or else the contract that names the step. For names, the caller may state it. */
type AwaitedData<Named, Event, Stated> = FirstKnown<
  Stored<DataOf<EventRef extends Event ? Named : Event>>,
  Stated
>;

/** The calls whose outcomes are stored. `handle` runs again from the top, and a finished call then gives its outcome. */
export interface Steps {
  /** Runs `work` unless it has finished before, and resolves when its result has been committed. The result is read back, so a class's methods are gone. */
  step<T>(
    name: string,
    work: (step: StepContext) => T | PromiseLike<T>,
    options?: StepOptions<Stored<T>>,
  ): Promise<Stored<T>>;
  /** Suspends the job, which holds no slot meanwhile. */
  sleep(name: string, until: Duration | Date): Promise<void>;
  /** Suspends the job until `send` gives it the event. Resolves to `null` at the timeout. An event's contract may stand for the name. */
  waitFor<Data = unknown, Named extends EventContract = EventContract, Event extends EventRef = EventRef>(
    name: string | Named,
    options?: WaitOptions<Event>,
  ): Promise<ReceivedEvent<AwaitedData<Named, Event, Data>> | null>;
  /** Dispatches a job, and suspends this one until it has the result. */
  child<Result = unknown, Item extends ListedJob = ListedJob>(
    name: string,
    job: CheckedJob<Item>,
  ): Promise<ChildResult<Item, Result>>;
  /** The same for many jobs, which are stored all or none. The results are in their order. */
  children<Result = unknown, Items extends JobList = readonly ListedJob[]>(
    name: string,
    jobs: CheckedJobs<Items>,
  ): Promise<ChildResults<Items, Result>>;
}

/** What a run of a workflow tells its attempt. */
export type StepNews =
  /** The handler has made its first durable call. */
  | 'began'
  /** The run waits until other jobs leave it memory for its stored outcomes. That time is not the job's. */
  | 'paused'
  /** A call has finished, or the pause is over. The timeout starts again. */
  | 'went-on'
  /** The error of a step that has used up its own attempts has escaped, so a retry of the job would only replay it. */
  | 'gave-up'
  /** The run has worked on a step, and now goes back to its queue without the handler's asking. It has had its cost. */
  | 'worked'
  /** Sent when a step with a `timeout` or an `undo` starts or ends. */
  | RunningSteps;

export interface RunningSteps {
  /** Until this much time has passed, their own timeouts apply and the job's does not. */
  mayTakeMs: number;
  /** One has an `undo`, so a cancellation waits for it. */
  mustFinish: boolean;
}

/** What a job starts again with. */
export interface Restart {
  payload: string;
  delayMs?: number;
  dueAt?: number;
}

/** What a suspended job waits for. It goes on when any one of these has come. */
export interface Suspension {
  dueAt: number | null;
  events: string[];
  /** Of its children. */
  jobGroupIds: number[];
}
