import type { Settings } from '../core/settings.js';
import type { StepKind } from '../core/steps.js';
import type { Tracing } from '../core/tracing.js';
import type { Dispatcher } from '../dispatch/dispatcher.js';
import type { Parent } from './draft-children.js';
import type { ReportKind } from './reports.js';
import type { StepWriter } from './step-writer.js';
import type { WorkflowRun } from './workflow-parts.js';

/** The app in whose process the calls are made. */
export interface StepHost {
  settings: Settings;
  dispatcher: Dispatcher;
  stepWriter: StepWriter;
  tracing: Tracing | undefined;
}

export type StepRun = WorkflowRun & Parent;

/** What a run changes, or reads, of its handler's context. */
export interface RunContext {
  attempt: number;
  readonly shard: string;
}

/** The durable calls, with their arguments as the handler gives them. */
export interface Calls {
  step(name: unknown, work: unknown, options?: unknown): Promise<never>;
  sleep(name: unknown, until: unknown): Promise<never>;
  waitFor(name: unknown, options?: unknown): Promise<never>;
  spawn(kind: 'child' | 'children', name: unknown, items: unknown): Promise<never>;
  restart(payload: unknown, options?: unknown): Promise<never>;
}

/** One call of `handle`, which either does the job's work or replays it for an undo. */
export interface Handling {
  readonly calls: Calls;
  emit(chunk: unknown): void;
  /** Calls `send` now and returns what it gives, or keeps back a report that may be a repeat. */
  report<T>(kind: ReportKind, send: () => T): T | undefined;
  noteRelease(): void;
  /** Takes what `handle` has returned, and gives the outcome of the run. */
  follow(handling: Promise<unknown>): Promise<unknown>;
}

export function traced<T>(
  { tracing }: StepHost,
  step: { name: string; kind: StepKind; startedAt?: number },
  work: () => Promise<T>,
): Promise<T> {
  return tracing?.step(step, work) ?? work();
}
