import { setTimeout as sleep } from 'node:timers/promises';
import { Coalescer } from '../core/coalescer.js';
import { hasFault } from '../core/exceptions.js';
import type { Budget } from '../core/job-options.js';
import type { StepRow } from '../store/schema/entities.js';
import { measureSteps } from '../store/steps/measure-steps.js';
import { isStepCompleted, readSteps } from '../store/steps/read-steps.js';
import { jobTaken } from '../store/steps/record-inside.js';
import { spendOnNewWork } from '../store/steps/spend-on-new-work.js';
import type { StepWrite } from '../store/steps/step-writes.js';
import { writeSteps } from '../store/steps/write-steps.js';
import type { Store } from '../store/store.js';
import { OutcomeMemory } from './outcome-memory.js';

const PAUSE_MS = { first: 50, longest: 1000 };

/** Reads and writes the steps of all the jobs that run in a process. Those that come together share a commit. */
export class StepWriter {
  readonly memory = new OutcomeMemory();
  private readonly sizes = new Coalescer(
    (ids: number[]) => this.store.read((session) => measureSteps(session, ids)),
    2,
  );
  private readonly reads = new Coalescer(
    (ids: number[]) => this.store.read((session) => readSteps(session, ids)),
    2,
  );
  private readonly writes = this.newWriter();
  // Apart, because storing 100,000 children takes seconds.
  private readonly spawns = this.newWriter();

  constructor(private readonly store: Store) {}

  /** Gives the bytes of the job's outcomes, or nothing if it has made no call. */
  measure(jobId: number, signal: AbortSignal): Promise<number | undefined> {
    return persist(() => this.sizes.add(jobId), signal);
  }

  /** Whether the step's result is committed. */
  isCompleted(jobId: number, name: string, signal: AbortSignal): Promise<boolean> {
    return persist(() => this.store.read((session) => isStepCompleted(session, jobId, name)), signal);
  }

  read(jobId: number, signal: AbortSignal): Promise<StepRow[]> {
    return persist(() => this.reads.add(jobId), signal);
  }

  async write(write: StepWrite, signal: AbortSignal): Promise<StepRow> {
    const row = await persist(
      () => (write.action === 'spawn' ? this.spawns : this.writes).add(write),
      signal,
    );
    if (!row) throw jobTaken();
    return row;
  }

  /** Pays for a run that does more than replay, unless its admission has. */
  async spend(job: StepWrite['job'], budgets: readonly Budget[], signal: AbortSignal): Promise<void> {
    if (budgets.length === 0) return;
    const keys = budgets.map(({ limitKey }) => limitKey);
    await persist(() => this.store.transact((tx) => spendOnNewWork(tx, job, keys)), signal);
  }

  private newWriter(): Coalescer<StepWrite, StepRow | undefined> {
    return new Coalescer((writes) => this.store.transact((tx) => writeSteps(tx, writes)), 2);
  }
}

/** A step that has run must not run again because the database was away. So it is sent until the attempt is aborted. */
export async function persist<T>(send: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (let pauseMs = PAUSE_MS.first; ; pauseMs = Math.min(pauseMs * 2, PAUSE_MS.longest)) {
    try {
      return await send();
    } catch (error) {
      if (signal.aborted || !(hasFault(error, 'unavailable') || hasFault(error, 'conflict'))) throw error;
      await sleep(pauseMs);
    }
  }
}
