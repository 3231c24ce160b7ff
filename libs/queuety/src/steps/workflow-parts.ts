import type { StepNews, Suspension } from '../core/steps.js';
import type { StepRow } from '../store/schema/entities.js';
import type { StepWrite } from '../store/steps/step-writes.js';
import type { Journal } from './journal.js';
import type { Reports } from './reports.js';
import type { StepWriter } from './step-writer.js';

/** The attempt whose handler makes the calls. */
export interface WorkflowRun {
  job: StepWrite['job'];
  signal: AbortSignal;
  readonly isDraining: boolean;
  noteSteps(news: StepNews): void;
  release(delay: number): void;
  suspend(suspension: Suspension): void;
}

export interface WorkflowParts {
  run: WorkflowRun;
  writer: StepWriter;
  context: { attempt: number };
  reports: Reports;
  /** Awaited once, before the run first does more than replay. If it rejects, that error ends the run. */
  beforeNewWork?: () => Promise<void>;
  /** Ends `handle`, as its caller sees it. */
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** A call that has no stored outcome, as the code that carries it out sees it. */
export interface Turn {
  stored: StepRow | undefined;
  journal: Journal;
  /** What each write of the call says. The outcome is delivered in the order in which this was asked for. */
  record(
    write: (call: Pick<StepWrite, 'job' | 'name' | 'kind' | 'callOrder' | 'finishOrder'>) => Promise<StepRow>,
    details?: Details,
  ): void;
}

export interface Details {
  /** That end the wait. */
  events?: readonly string[];
  /** What the work threw. */
  original?: unknown;
  /** The outcome was stored by an earlier run. */
  isReplayed?: boolean;
  isInTransaction?: boolean;
}

export type Ending = { value: unknown } | { thrown: unknown };
