import type { BatchRecord, JobRecord, QueuetyEvent, StreamChunk } from 'queuety';
import type { Process } from './harness/process.js';
import type { Time } from './harness/time.js';
import { ALERT, tagsOf } from './workload/catalog.js';
import { type Group, type Spec, tagIn } from './workload/spec.js';

/** Many things happen at one simulated time, so each also has a place in the order of all that happened. */
export interface Moment {
  at: number;
  order: number;
}

/** One call of a job's handler. */
export interface Run {
  job: Job;
  spec: Spec;
  process: Process;
  queue: string;
  start: Moment;
  end?: Moment;
  /** `aborted` is for a run whose signal was aborted: by a timeout, a shutdown or an operator. */
  outcome?: 'returned' | 'threw' | 'released' | 'throttled' | 'waits' | 'aborted' | 'crashed';
  error?: Error;
  hasWorkedOnStep?: boolean;
  /** How many restarts the run's payload tells of. */
  round: number;
  /** When the run called `restart`. */
  restartedAt?: Moment;
  /** How many times `update` had replaced the payload that the run got. */
  revision: number;
  /** The run replays a job that has ended, in order to undo its steps. */
  isUndoing: boolean;
  /** The runs of the `handleBulk` call that this run has joined. */
  call?: Run[];
}

/** One call of a step's work, of its undo, or of the work at the end of the handler, which has the name `main`. */
export interface Try {
  name: string;
  run: Run;
  start: Moment;
  /** A try that a crash has cut off has no end. */
  end?: Moment;
  outcome?: 'returned' | 'failed' | 'fatal' | 'released' | 'aborted';
  /** What the work has returned, or what the undo was given. */
  result?: unknown;
}

/** One call of `context.emit`. The chunk is this call's index among those of its job. */
export interface Emission {
  /** The line of the script. Work that is retried emits from the same line again. */
  line: string;
  run: Run;
  within?: Try;
  /** The docs promise that this chunk is left out: it is emitted by a replay before a stored call, or by an undo. */
  isMuted: boolean;
}

/** One subscription to a job's stream. */
export interface Reader {
  job: Job;
  after: number;
  chunks: StreamChunk<number>[];
  ending?: 'completed' | 'left' | Error;
  leave(): void;
}

export interface Job {
  id: number;
  /** The specs of the last dispatch and of the first. They differ only where debounce has replaced the payload. */
  spec: Spec;
  firstSpec: Spec;
  /** The runs that undo the job are kept apart, because no limit or pause holds them. */
  runs: Run[];
  undoRuns: Run[];
  /** The latest that `list` has shown. */
  record?: JobRecord;
  /** When the job was first seen to be deleted. */
  goneAt?: Moment;
  /** When the first durable call was stored. From then until it ends, the job is under way. */
  underWayAt?: Moment;
  /** A crash may swallow an event, so these are only most of the burials. */
  burials: Moment[];
  /** A cancelled child runs again when its parent is retried. */
  cancellations: Moment[];
  tries: Try[];
  undos: Try[];
  emissions: Emission[];
  /** What each durable call has given the handler. */
  outcomes: Map<string, unknown>;
  /** When the handler first made each durable call. */
  calledAt: Map<string, number>;
  /** The events that `send` has taken, without the repeats of an id. */
  eventsSent: { data: string; id?: string }[];
  updates: Update[];
}

/** A call of `update` that was taken. The moment is that of its answer. */
export interface Update extends Moment {
  changes: { payload?: { revision: number }; progress?: string; log?: string };
  /** The job was pending after the call, so no worker can still have the old payload. */
  wasPending: boolean;
}

/** A call by the operator that may have changed jobs. */
export interface Steering extends Moment {
  kind: 'cancel' | 'bury' | 'delete' | 'retry' | 'reschedule';
  reaches(job: Job): boolean;
  /** The call named one job, so it has surely changed that job. A call with a filter may have passed over a job that it reaches. */
  isSingle?: boolean;
  /** The call is a delete that gives up the job's undo. */
  isForced?: boolean;
  isByTag?: boolean;
  end?: Moment;
}

/** A change of a pause, a limit or a schedule. */
export interface Setting extends Moment {
  name: string;
  value: any;
}

/** All that has happened in one seed. The workload writes it, and the checks read it. */
export class History {
  readonly specs = new Map<string, Spec>();
  readonly jobs = new Map<number, Job>();
  readonly runs: Run[] = [];
  readonly readers: Reader[] = [];
  /** The idempotency key that each step and each undo was first given. */
  readonly keys = new Map<string, string>();
  readonly groups: Group[] = [];
  readonly batches = new Map<Group, BatchRecord | null>();
  readonly steerings: Steering[] = [];
  readonly settings: Setting[] = [];
  readonly erasedTags = new Set<string>();
  readonly crashes: Moment[] = [];
  readonly shutdowns: Moment[] = [];
  readonly logs: string[] = [];
  readonly faults = new Set<string>();
  readonly trace: string[] = [];
  /** The jobs that `JobBuried` has made. */
  alerts: JobRecord<any>[] = [];
  /** When the first app with the handlers had booted. */
  subscribedAt?: Moment;
  isAborted = false;
  private readonly endings = new Map<number, Pick<Job, 'burials' | 'cancellations'>>();

  constructor(readonly time: Time) {}

  get now(): Moment {
    return { at: this.time.now, order: this.trace.length };
  }

  note(text: string): Moment {
    this.trace.push(`${(this.time.now / 1000).toFixed(3).padStart(8)}  ${text}`);
    return this.now;
  }

  /** Records a broken promise unless `isKept`. */
  expect(isKept: unknown, fault: string) {
    if (isKept || this.faults.has(fault)) return;
    this.faults.add(fault);
    this.note(`FAULT: ${fault}`);
  }

  /** For a fault after which the seed cannot go on. */
  abort(fault: string) {
    this.expect(false, fault);
    this.isAborted = true;
  }

  /** Jobs are met in any order: a worker may run a job before its dispatch has given the id. */
  meet(id: number, tag: string): Job {
    const spec = this.specs.get(tag)!;
    const job = this.jobs.get(id) ?? {
      id,
      spec,
      firstSpec: spec,
      runs: [],
      ...this.endingsOf(id),
      undoRuns: [],
      tries: [],
      undos: [],
      emissions: [],
      outcomes: new Map(),
      calledAt: new Map(),
      eventsSent: [],
      updates: [],
    };
    this.jobs.set(id, job);
    if (!spec.jobs.includes(job)) spec.jobs.push(job);
    return job;
  }

  /** Takes in a list of all jobs. */
  noteRecords(records: JobRecord<any>[], known: Job[]) {
    this.alerts = records.filter(({ handler }) => handler === ALERT);
    for (const record of records.filter(({ handler }) => handler !== ALERT))
      this.meet(record.id, tagIn(record.payload, record.handler)).record = record;
    const listed = new Set(records.map(({ id }) => id));
    for (const job of known) if (!listed.has(job.id)) job.goneAt ??= this.note(`${nameOf(job)} is gone`);
  }

  noteEvent(process: Process, event: QueuetyEvent) {
    if (!('id' in event) || event.type === 'started' || event.type === 'dispatched') return;
    const job = this.jobs.get(event.id);
    const reason = 'error' in event ? ` (${event.error.name})` : '';
    const moment = this.note(
      `${job ? nameOf(job) : `#${event.id}`} ${event.type}${reason}, says ${process.name}`,
    );
    if (event.type === 'buried') this.endingsOf(event.id).burials.push(moment);
    if (event.type === 'cancelled') this.endingsOf(event.id).cancellations.push(moment);
  }

  noteLog(message: string) {
    // The events say the same of each job.
    if (/^Job \d+ .* (failed on|was buried|was recovered)/.test(message)) return;
    this.logs.push(message);
    this.note(`log: ${message}`);
  }

  noteCrash(process: Process) {
    const moment = (process.endedAt = this.note(`${process.name} CRASHES`));
    this.crashes.push(moment);
    for (const run of this.runs)
      if (run.process === process && !run.end) Object.assign(run, { end: moment, outcome: 'crashed' });
  }

  /** The operator's calls of these kinds that may have changed the job. */
  steeringsOf(job: Job, ...kinds: Steering['kind'][]) {
    return this.steerings.filter((each) => kinds.includes(each.kind) && each.reaches(job));
  }

  mayBeErased(spec: Spec) {
    return tagsOf(spec).some((tag) => this.erasedTags.has(tag));
  }

  /** Whether a job for this dispatch must turn up. An insert into the inbox gives no id, so its job may be erased unseen. */
  awaitsJob(spec: Spec) {
    const { storedAt, repeats, jobs, isFromInbox } = spec;
    return storedAt && !repeats && jobs.length === 0 && !(isFromInbox && this.mayBeErased(spec));
  }

  /** `retryBuried` retries each match in turn, so it may bring a job back once more for each of the job's ancestors. */
  mostRetriesOf(job: Job) {
    const times = this.steeringsOf(job, 'retry').map(({ isSingle }) =>
      isSingle ? 1 : 1 + ancestorsOf(job).length,
    );
    return times.reduce((sum, each) => sum + each, 0);
  }

  /** Whether a retry by hand may have brought the job back, between these moments. */
  wasRetried(job: Job, from?: Moment, until?: Moment) {
    return this.steeringsOf(job, 'retry').some(
      ({ order, end }) => order < (until?.order ?? Infinity) && (end?.order ?? Infinity) > (from?.order ?? 0),
    );
  }

  /** Every value that a setting may have had for a worker at some time in this span. `undefined` is the default. */
  valuesOf(name: string, from: number, until = from) {
    const changes = this.settings.filter((each) => each.name === name && each.at <= until);
    const earlier = changes.findLast(({ at }) => at < from);
    return [earlier, ...changes.filter(({ at }) => at >= from)].map((change) => change?.value);
  }

  valueNow(name: string) {
    return this.settings.findLast((each) => each.name === name)?.value;
  }

  /** An event may come before its job has been met. */
  private endingsOf(id: number) {
    if (!this.endings.has(id)) this.endings.set(id, { burials: [], cancellations: [] });
    return this.endings.get(id)!;
  }
}

export const nameOf = ({ id, spec }: Job) => `${spec.tag}#${id}`;

export const statusOf = (job: Job) => (job.goneAt ? 'gone' : job.record?.status);

export const isLive = (job: Job) => statusOf(job) === 'pending' || statusOf(job) === 'processing';

export const owesUndo = ({ goneAt, record }: Job) =>
  !goneAt && (record?.undo === 'pending' || record?.undo === 'failed');

export const named = (tries: Try[], name: string) => tries.filter((each) => each.name === name);

export const parentOf = ({ spec }: Job): Job | undefined => spec.parent?.jobs[0];

export function ancestorsOf(job: Job): Job[] {
  const parent = parentOf(job);
  return parent ? [parent, ...ancestorsOf(parent)] : [];
}

/** The job that this one was dispatched `after`, or the link before it. */
export const prerequisiteOf = ({ spec }: Job): Job | undefined => spec.after?.jobs[0];

export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (key !== undefined) groups.set(key, [...(groups.get(key) ?? []), item]);
  }
  return [...groups.values()];
}
