import { type Check, checkName, listOf } from './checks.js';
import { distinct } from './collections.js';
import type { JobError } from './job-error.js';

const IS_EVENT = Symbol.for('queuety.event');

/** An event's name and the type of its data, for `publish`, `on`, `send` and `waitFor`. */
export interface EventContract<Data = unknown> {
  readonly name: string;
  readonly schema?: unknown;
  /** Only for the compiler. */
  readonly '~data'?: Data;
}

/** An event's name or its contract. */
export type EventRef = string | EventContract;

/** Declares an event. The publisher and the subscribers all import the value that this returns. */
export function defineEvent<Data = unknown>(
  name: string,
  options: { schema?: unknown } = {},
): EventContract<Data> {
  return Object.freeze({
    [IS_EVENT]: true,
    name: checkName(name, "An event's name"),
    schema: options.schema,
  });
}

export const isEventContract = (value: unknown): value is EventContract =>
  typeof value === 'object' && value !== null && IS_EVENT in value;

/** Returns the event's name. */
export const checkEvent: Check<string> = (value, label) =>
  checkName(isEventContract(value) ? value.name : value, label);

export const checkEvents: Check<string[]> = (value, label) =>
  Array.isArray(value) ? distinct(listOf(checkEvent)(value, label)) : [checkEvent(value, label)];

/** Queuety publishes this event when a job is buried. A subscriber's own burial publishes nothing. */
export const JobBuried = defineEvent<{ id: number; handler: string; queue: string; error: JobError }>(
  'queuety.job.buried',
);
