import type { AuditDetails } from '../core/audit-entry.js';

/** Returns the value to record, or nothing if it does not have the expected form. */
type Reader = (value: unknown) => string | number | boolean | undefined;

const whole: Reader = (value) => (/^\d{1,15}$/.test(String(value)) ? Number(value) : undefined);
const name: Reader = (value) => (typeof value === 'string' ? value : undefined);
const words: Reader = (value) => (/^[a-z,]{1,60}$/.test(String(value)) ? String(value) : undefined);
/** These are recorded before the action has checked them. */
const amount: Reader = (value) =>
  /^(\d{1,10}(\.\d+)? ?[a-z]{0,7}( ?\d{1,3}[a-z]{1,2})?|none)$/.test(String(value))
    ? String(value)
    : undefined;

/** Entries are neither encrypted nor erased, so an input that is not listed here is recorded by its name alone. */
const RECORDED = new Map<string, Reader>(
  Object.entries({
    id: whole,
    batchId: whole,
    jobGroup: whole,
    parentId: whole,
    workerId: whole,
    queue: name,
    handler: name,
    schedule: name,
    event: name,
    status: words,
    undo: words,
    delay: amount,
    olderThan: amount,
    priority: amount,
    max: amount,
    force: (value) => value === true,
  } satisfies { [Key in keyof AuditDetails]: Reader }),
);

/** The id in the result of these actions is that of a new job. */
const DISPATCHING = new Set(['dispatch', 'copy', 'run-schedule']);

export function detailsOfInputs(inputs: object): AuditDetails {
  const given = Object.entries(inputs)
    .filter(([, value]) => value !== undefined && value !== '')
    .map(([key, value]) => [key, RECORDED.get(key)?.(value)] as const);
  const withheld = given.filter(([, value]) => value === undefined).map(([key]) => key);
  return {
    ...Object.fromEntries(given.filter(([, value]) => value !== undefined)),
    ...(withheld.length > 0 && { withheld }),
  };
}

/** `result` is a new job's id, or an object. */
export function detailsOfResult(action: string, result: unknown): AuditDetails {
  const { id, count } = (typeof result === 'number' ? { id: result } : (result ?? {})) as AuditDetails;
  return {
    ...(typeof id === 'number' && { [DISPATCHING.has(action) ? 'newId' : 'id']: id }),
    ...(typeof count === 'number' && { count }),
  };
}
