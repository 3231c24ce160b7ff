import { BudgetExceededException } from './exceptions.js';
import type { LimitKind } from './job-record.js';

/**
 * When units are counted, and when they come back:
 * - `running`: while the job is processing.
 * - `until-end`: the same, and a job that is under way keeps them between its runs.
 * - `start`: from the start until a window later, unless the run fails.
 * - `every-start`: the same, also when it fails.
 * - `failure`: from a failure until a window later.
 * - `attempt`: for good, from the start of the run.
 * - `new-work`: for good, but only once the run does more than replay. The permit then becomes an `attempt`.
 * - `none`: never. The job only waits its turn there, or for the limit to open.
 */
export type Charge =
  'running' | 'until-end' | 'start' | 'every-start' | 'failure' | 'attempt' | 'new-work' | 'none';

/** `spending` is a budget that is never refilled, so no job waits for it. */
export type DemandKind = LimitKind | 'turn' | 'spending';

/** What a claimed job holds of one limit. It is stored on the job, so any process can give it back. */
export interface Permit {
  limitKey: string;
  units: number;
  charge: Charge;
  windowMs?: number;
}

/** What a job needs of one limit before it may start. Every limit is expressed as one of these. */
export interface Demand extends Permit {
  max: number;
  kind: DemandKind;
  /** Names the limit to an operator who overrides its number. Several keys may share one. */
  target?: string;
  /** It covers a whole handler or queue, and not one key. */
  isShared?: boolean;
  /** For people. */
  label: string;
}

export const UNLIMITED = Number.MAX_SAFE_INTEGER;

/** Whether the permit's window opens at the real start, which only the worker can report. */
export function isMetered({ charge }: Permit): boolean {
  return charge === 'start' || charge === 'every-start';
}

/** Whether the units come back when the job stops, whatever its outcome. */
export function isOccupying({ charge }: Permit): boolean {
  return charge === 'running' || charge === 'until-end';
}

/** Whether the units count against the limit from the moment at which the job is admitted. */
export function isTakenAtAdmission(permit: Permit): boolean {
  return isOccupying(permit) || isMetered(permit) || permit.charge === 'attempt';
}

/** Why a job is buried that would overspend a budget, or that can never fit under a limit. */
export function exceeded({ kind, label, units, max }: Demand): BudgetExceededException {
  return new BudgetExceededException(
    kind === 'spending'
      ? `Its cost of ${units} would overspend the ${max} cost units of ${label}.`
      : `Its cost of ${units} can never fit in the limit of ${max} on ${label}.`,
  );
}

export function jobGroupBudgetKey(jobGroupId: number): string {
  return `run:${jobGroupId}`;
}

export function jobBudgetKey(jobId: number): string {
  return `job:${jobId}`;
}
