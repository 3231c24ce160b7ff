import { checkBackoff } from './backoff.js';
import { checkCount, refuse, shapeOf, unchecked } from './checks.js';
import { checkPositiveDuration } from './duration.js';
import { stepLabel } from './step-outcomes.js';
import type { StepContext } from './steps.js';

type Undo = (result: unknown, step: StepContext) => unknown;

const checkFunction = (value: unknown, label: string): unknown =>
  typeof value === 'function' ? value : refuse(label, 'a function', value, 'Write () => before it.');

const checkOptions = shapeOf({
  manager: unchecked,
  undo: (value, label) => checkFunction(value, label) as Undo,
  timeout: checkPositiveDuration,
  maxAttempts: checkCount,
  backoff: checkBackoff,
});

export type CheckedStep = ReturnType<typeof checkOptions> & {
  name: string;
  work(step: StepContext): unknown;
};

export function checkStep(name: string, work: unknown, options: unknown): CheckedStep {
  const label = stepLabel(name);
  return {
    work: checkFunction(work, `The work of ${label}`) as CheckedStep['work'],
    ...checkOptions(options, label),
    name,
  };
}
