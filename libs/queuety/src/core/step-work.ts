import { hash } from 'node:crypto';
import { clearTimeout, setTimeout } from 'node:timers';
import { formatDuration, LONGEST_TIMER_MS } from './duration.js';
import { CancelledException, TimeoutException } from './exceptions.js';
import type { CheckedStep } from './step-options.js';
import { stepLabel } from './step-outcomes.js';
import type { StepContext } from './steps.js';

export const isCancelled = (signal: AbortSignal): boolean => signal.reason instanceof CancelledException;

/** The key has the form of a UUID, which some providers demand. Most steps never read it, so it is made on demand. */
export const stepContextOf = (signal: AbortSignal, keyParts: readonly unknown[]): StepContext => ({
  signal,
  get key() {
    const hex = hash('sha256', JSON.stringify(keyParts), 'hex');
    return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
  },
});

/**
 * Runs one attempt at a step. At the step's timeout it rejects, whether or not the work heeds its signal. A step with an
 * undo and no timeout gets `graceMs` from its job's cancellation on.
 */
export async function callWork(
  step: CheckedStep,
  runSignal: AbortSignal,
  keyParts: readonly unknown[],
  graceMs = LONGEST_TIMER_MS,
): Promise<unknown> {
  const { name, work, timeout, undo } = step;
  if (timeout === undefined && !undo) return work(stepContextOf(runSignal, keyParts));
  const controller = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  let onAbort!: () => void;
  try {
    return await new Promise((resolve, reject) => {
      const timeOut = (milliseconds: number): void => {
        const reason = new TimeoutException(
          `The work of ${stepLabel(name)} ran for longer than its timeout of ${formatDuration(milliseconds)}.`,
        );
        reject(reason);
        controller.abort(reason);
      };
      const limit = (milliseconds: number): void =>
        void (timer ??= setTimeout(timeOut, Math.min(milliseconds, LONGEST_TIMER_MS), milliseconds));
      // A charge that is aborted half-way may have gone through, and would leave no result for its undo.
      onAbort = () => (undo && isCancelled(runSignal) ? limit(graceMs) : controller.abort(runSignal.reason));
      if (timeout !== undefined) limit(timeout);
      if (runSignal.aborted) onAbort();
      runSignal.addEventListener('abort', onAbort);
      Promise.resolve(work(stepContextOf(controller.signal, keyParts))).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    runSignal.removeEventListener('abort', onAbort);
  }
}
