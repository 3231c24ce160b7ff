import { AsyncLocalStorage } from 'node:async_hooks';

/** The step, or the undo, whose work the running code comes from. */
export interface CurrentStep {
  /** The run that has called it. */
  owner: object;
  name: string;
  isRunning: boolean;
  /** Where in the handler it was called. See `steps/emitter.ts`. */
  place: number;
  /** An earlier run has started it. */
  isRetry: boolean;
}

export const currentStep = new AsyncLocalStorage<CurrentStep>();
