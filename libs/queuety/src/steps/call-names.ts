import { AsyncLocalStorage } from 'node:async_hooks';
import { checkName } from '../core/checks.js';
import { InvalidInputException } from '../core/exceptions.js';
import { stepLabel } from '../core/step-outcomes.js';
import type { StepKind } from '../core/steps.js';

const inside = new AsyncLocalStorage<{ owner: CallNames; name: string; isRunning: boolean }>();

/** The names of one run's durable calls. It refuses a call that a replay could not match with its stored outcome. */
export class CallNames {
  private readonly used = new Set<string>();

  /** The name of the step from whose work this is called. */
  get currentStep(): string | undefined {
    const step = inside.getStore();
    return step?.owner === this && step.isRunning ? step.name : undefined;
  }

  take(kind: StepKind, given: unknown): string {
    const name = checkName(given, `The name of a ${kind}() call`);
    const outer = this.currentStep;
    if (outer !== undefined)
      throw new InvalidInputException(
        `The call of ${stepLabel(name)} is inside ${stepLabel(outer)}, where a replay would not reach it.`,
      );
    if (this.used.has(name))
      throw new InvalidInputException(
        `The name of ${stepLabel(name)} is used twice in one run. In a loop, add the index or an id to it.`,
      );
    this.used.add(name);
    return name;
  }

  /** Runs a step's own work, from which no other call may be made. */
  async within<T>(name: string, work: () => T | PromiseLike<T>): Promise<T> {
    const step = { owner: this, name, isRunning: true };
    try {
      return await inside.run(step, work);
    } finally {
      step.isRunning = false;
    }
  }
}
