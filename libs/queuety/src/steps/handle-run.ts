import { InvalidInputException } from '../core/exceptions.js';
import { StepCalls, type StepHost, type StepRun } from './step-calls.js';

/** One run of `handle`. Until its first durable call, it only passes the outcome on. */
export class HandleRun {
  readonly outcome: Promise<unknown>;
  private resolve!: (value: unknown) => void;
  private reject!: (error: unknown) => void;
  private made: StepCalls | undefined;
  private hasEnded = false;

  constructor(
    private readonly host: StepHost,
    private readonly run: StepRun & { noteSteps(): void },
  ) {
    this.outcome = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  get calls(): StepCalls {
    if (this.made) return this.made;
    if (this.hasEnded) throw new InvalidInputException('handle() has ended, so it can have no more steps.');
    this.run.noteSteps();
    return (this.made = new StepCalls(this.host, this.run, { resolve: this.resolve, reject: this.reject }));
  }

  noteRelease(): void {
    this.made?.workflow.noteRelease();
  }

  follow(handling: Promise<unknown>): Promise<unknown> {
    handling.then(
      (value) => {
        this.hasEnded = true;
        if (this.made) this.made.workflow.end({ value });
        else this.resolve(value);
      },
      (thrown: unknown) => {
        this.hasEnded = true;
        if (this.made) this.made.workflow.end({ thrown });
        else this.reject(thrown);
      },
    );
    return this.outcome;
  }
}
