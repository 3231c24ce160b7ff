import { QueuetyException } from '../core/exceptions.js';
import { describeThrown, summarize } from '../core/job-error.js';
import { decodePayload, encodePayload } from '../core/payload.js';
import type { CheckedStep } from '../core/step-options.js';
import { stepLabel } from '../core/step-outcomes.js';
import { stepContextOf } from '../core/step-work.js';
import type { StepRow } from '../store/schema/entities.js';
import { UndoState } from '../store/schema/job-state.js';
import { inUndoOrder, type Undone } from '../store/steps/undo-progress.js';
import { readJournal } from './read-journal.js';
import type { ReportKind } from './reports.js';
import { keyPartsOf, RunningWork } from './running-work.js';
import { type Handling, type RunContext, type StepHost, type StepRun, traced } from './step-host.js';
import { UndoReplay } from './undo-replay.js';

/** One run of `handle` for a job that has been cancelled or buried. It undoes the job's steps, the latest first. */
export class UndoRun implements Handling {
  readonly calls: UndoReplay;
  private readonly ended = new AbortController();
  private readonly rows: Promise<StepRow[]>;
  private isReleased = false;

  constructor(
    private readonly host: StepHost,
    private readonly run: StepRun & { log(text: string): void },
    private readonly context: RunContext,
  ) {
    this.rows = readJournal(run, host.stepWriter, this.ended.signal);
    this.calls = new UndoReplay(host, context, this.rows);
  }

  /** The stream has ended with the job. */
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
        if (row.status === 'completed') await this.undo(step, decodePayload(row.outcome!));
        else await this.finishCutOff(step, { ...row, finishOrder: ++finishOrder });
      }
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
   * A step that was cut off may have had its effect, and has no result to undo that with. So it runs once more, under the
   * same key, as a retry would have run it. A step that must not start twice is left as it is.
   */
  private async finishCutOff(step: CheckedStep, row: StepRow): Promise<void> {
    const { host, run, context } = this;
    const { name } = step;
    if (!step.undo || (step.maxAttempts ?? run.job.maxAttempts) === 1) {
      run.log(
        `The work of ${stepLabel(name)} was cut off, and is neither run again nor undone. It may have had its effect.`,
      );
      return this.record(name, UndoState.None);
    }
    const write = { ...row, job: run.job, runMs: 0 };
    const started = await host.stepWriter.write({ ...write, action: 'start', isNew: false }, run.signal);
    // The run that was cut off has finished the step after all.
    if (started.status === 'completed') return this.undo(step, decodePayload(started.outcome!));
    if (started.undoState === UndoState.None) return;
    let value: unknown;
    try {
      // With a timeout of its own, a step that always hangs fails, and does not keep the earlier steps from being undone.
      const bounded = { ...step, timeout: step.timeout ?? run.plan.timeoutMs ?? host.settings.timeoutMs };
      value = await this.within(name, name, () => new RunningWork(context.shard, run).call(bounded));
    } catch (thrown) {
      run.signal.throwIfAborted();
      const error = JSON.stringify(describeThrown(thrown));
      return void (await host.stepWriter.write({ ...write, action: 'defer', delayMs: 0, error }, run.signal));
    }
    if (this.isReleased) return;
    let outcome: string;
    try {
      outcome = encodePayload(value, host.settings.maxPayloadBytes);
    } catch {
      // A result that cannot be stored has buried the job, and still serves for the undo.
      return this.undo(step, value);
    }
    await host.stepWriter.write({ ...write, action: 'finish', status: 'completed', outcome }, run.signal);
    await this.undo(step, decodePayload(outcome));
  }

  private within(name: string, spanName: string, work: () => unknown): Promise<unknown> {
    const about = { name, place: 0, isRetry: false };
    return traced(this.host, { name: spanName, kind: 'step' }, () => this.calls.names.within(about, work));
  }

  /** An undo that has released the job has not been done. */
  private async record(name: string, undoState: Undone['undoState']): Promise<void> {
    if (this.isReleased) return;
    const { host, run, context } = this;
    await host.stepWriter.recordUndone({ job: run.job, name, undoState }, run.signal);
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
