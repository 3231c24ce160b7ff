import { isUnrecoverable, QueuetyException } from '../core/exceptions.js';
import { describeThrown, summarize } from '../core/job-error.js';
import { decodePayload, encodePayload } from '../core/payload.js';
import type { CheckedStep } from '../core/step-options.js';
import { decodeFailure, stepLabel, withNotes } from '../core/step-outcomes.js';
import { stepContextOf } from '../core/step-work.js';
import type { StepRow } from '../store/schema/entities.js';
import { UndoState } from '../store/schema/job-state.js';
import { inUndoOrder, type Undone } from '../store/steps/undo-progress.js';
import { readJournal } from './read-journal.js';
import type { ReportKind } from './reports.js';
import { keyPartsOf, RunningWork } from './running-work.js';
import { type Handling, type RunContext, type StepHost, type StepRun, traced } from './step-host.js';
import { UndoReplay } from './undo-replay.js';

const mustNotRepeat = (name: string): Error =>
  new QueuetyException(
    `The work of ${stepLabel(name)} may have had its effect, but has given no result and must not start twice. ` +
      'Retry the job to run the step again and undo it.',
  );

/** One run of `handle` for a job that has been cancelled or buried. It undoes the job's steps, the latest first. */
export class UndoRun implements Handling {
  readonly calls: UndoReplay;
  private readonly ended = new AbortController();
  private readonly rows: Promise<StepRow[]>;
  private readonly work: RunningWork;
  private isReleased = false;

  constructor(
    private readonly host: StepHost,
    private readonly run: StepRun,
    private readonly context: RunContext,
  ) {
    this.work = new RunningWork(host, context.shard, run);
    this.rows = readJournal(run, host.stepWriter, this.ended.signal);
    this.calls = new UndoReplay(host, context, this.rows);
  }

  /** Does nothing, because the stream has ended with the job. */
  emit(): void {}

  report<T>(_kind: ReportKind, send: () => T): T | undefined {
    return this.calls.names.current ? send() : undefined;
  }

  noteRelease(): void {
    if (this.calls.names.current) this.isReleased = true;
  }

  async follow(handling: Promise<unknown>): Promise<void> {
    const { run, context } = this;
    try {
      await this.calls.follow(handling, run.signal);
      const rows = await this.rows;
      let finishOrder = Math.max(0, ...rows.map((row) => row.finishOrder));
      context.attempt = run.job.attempts;
      const owed = inUndoOrder(rows);
      for (let row; (row = owed.shift()) && !this.isReleased;) {
        if (run.isDraining) return run.release(0);
        run.signal.throwIfAborted();
        const step = this.calls.steps.get(row.name) ?? this.refuseUnreached(row.name);
        const result =
          row.status === 'completed' ? row.outcome : row.outcome && decodeFailure(row.outcome).lateResult;
        if (result) await this.undo(step, decodePayload(result));
        else await this.settleDoubt(step, { ...row, finishOrder: ++finishOrder });
      }
      // A step that is still owed now is one that a lost worker has committed since the rows were read. The release lets
      // the next run undo that step, where a plain return would count as a failed attempt.
      if (!this.isReleased) run.release(0);
    } finally {
      this.ended.abort();
    }
  }

  private async undo({ name, undo }: CheckedStep, result: unknown): Promise<void> {
    // The code no longer gives the step an undo.
    if (!undo) return this.record(name, UndoState.None);
    const given = stepContextOf(this.run.signal, [...keyPartsOf(this.context.shard, this.run, name), 'undo']);
    await this.within(name, `undo ${name}`, () => undo(result, given));
    await this.record(name, UndoState.Done);
  }

  /**
   * A step in doubt may have had its effect, and has no result to undo that with. So it runs again under the same key, as
   * a retry would have run it. If that gives no answer, the step is left to an operator, and the earlier steps are undone.
   */
  private async settleDoubt(step: CheckedStep, row: StepRow): Promise<void> {
    const { host, run } = this;
    const { name } = step;
    if (!step.undo) return this.record(name, UndoState.None);
    if ((step.maxAttempts ?? run.job.maxAttempts) === 1 && row.undoState !== UndoState.Pending)
      return this.record(name, UndoState.Failed, mustNotRepeat(name));
    let value: unknown;
    try {
      // Without a timeout of its own, a step that always hangs would keep the earlier steps from being undone.
      const bounded = { ...step, timeout: step.timeout ?? this.work.jobTimeoutMs };
      value = await this.within(name, name, () => this.work.call(bounded));
    } catch (thrown) {
      run.signal.throwIfAborted();
      if (isUnrecoverable(thrown)) return this.record(name, UndoState.None, thrown);
      if (this.context.attempt < run.job.maxAttempts) throw thrown;
      return this.record(name, UndoState.Failed, thrown);
    }
    if (this.isReleased) return;
    let outcome: string;
    try {
      outcome = encodePayload(value, host.settings.maxPayloadBytes);
    } catch {
      // A result that cannot be stored has buried the job, and still serves for the undo.
      return this.undo(step, value);
    }
    // If the handler has seen this step fail, the error must stay stored, or the next replay would take another branch.
    const write =
      row.outcome === null
        ? ({ action: 'finish', status: 'completed', outcome, runMs: 0 } as const)
        : ({ action: 'revise', outcome: withNotes(row.outcome, { lateResult: outcome }) } as const);
    await host.stepWriter.write({ ...row, ...write, job: run.job }, run.signal);
    await this.undo(step, decodePayload(outcome));
  }

  private within(name: string, spanName: string, work: () => unknown): Promise<unknown> {
    const about = { name, place: 0, isRetry: false };
    return traced(this.host, { name: spanName, kind: 'step' }, () => this.calls.names.within(about, work));
  }

  /** An undo that has released the job has not been done. */
  private async record(name: string, undoState: Undone['undoState'], thrown?: unknown): Promise<void> {
    if (this.isReleased) return;
    const { host, run, context } = this;
    const error = thrown === undefined ? undefined : describeThrown(thrown);
    await host.stepWriter.recordUndone({ job: run.job, name, undoState, error }, run.signal);
    context.attempt = 1;
    run.noteSteps('went-on');
  }

  private refuseUnreached(name: string): never {
    const { thrown } = this.calls;
    throw new QueuetyException(
      `The replay of handle() did not reach ${stepLabel(name)}, so its undo is not known. ` +
        (thrown === undefined
          ? 'The code before that step has changed, or depends on something outside a step. Put that right, and retry the job.'
          : `It threw ${summarize(thrown)}`),
    );
  }
}
