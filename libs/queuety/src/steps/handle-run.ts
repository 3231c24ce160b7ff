import { InvalidInputException } from '../core/exceptions.js';
import { isUnderWay } from '../store/jobs/under-way.js';
import { type ReportKind, Reports } from './reports.js';
import { StepCalls, type StepHost, type StepRun } from './step-calls.js';
import type { Ending } from './workflow-parts.js';

/** One run of `handle`. Until its first durable call, it only passes the outcome on. */
export class HandleRun {
  readonly outcome: Promise<unknown>;
  private resolve!: (value: unknown) => void;
  private reject!: (error: unknown) => void;
  private made: StepCalls | undefined;
  private reports: Reports | undefined;
  private hasEnded = false;

  constructor(
    private readonly host: StepHost,
    private readonly run: StepRun,
    private readonly context: { attempt: number },
  ) {
    this.outcome = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  get calls(): StepCalls {
    if (this.made) return this.made;
    if (this.hasEnded) throw new InvalidInputException('handle() has ended, so it can have no more steps.');
    this.run.noteSteps('began');
    const { resolve, reject, context } = this;
    const reports = this.reports ?? new Reports(this.mayBeReplay);
    return (this.made = new StepCalls(this.host, this.run, { resolve, reject, context, reports }));
  }

  /** Calls `send` now and returns what it gives, or holds the report until it is known to be no repeat. */
  report<T>(kind: ReportKind, send: () => T): T | undefined {
    if (this.made) return this.made.workflow.report(kind, send);
    if (this.hasEnded || !this.mayBeReplay) return send();
    (this.reports ??= new Reports(true)).hold(kind, send);
    return undefined;
  }

  noteRelease(): void {
    this.made?.workflow.noteRelease();
  }

  follow(handling: Promise<unknown>): Promise<unknown> {
    handling.then(
      (value) => this.end({ value }),
      (thrown: unknown) => this.end({ thrown }),
    );
    return this.outcome;
  }

  private get mayBeReplay(): boolean {
    return isUnderWay(this.run.job);
  }

  private end(ending: Ending): void {
    this.hasEnded = true;
    if (this.made) return this.made.workflow.end(ending);
    this.reports?.catchUp();
    if ('value' in ending) this.resolve(ending.value);
    else this.reject(ending.thrown);
  }
}
