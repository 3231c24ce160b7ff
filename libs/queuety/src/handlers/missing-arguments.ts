import { inspect, isDeepStrictEqual } from 'node:util';
import type { Class } from '../core/job-middleware.js';
import { assignData, dataOf } from './job-instance.js';
import { constructAsFarAsPossible, type Job, SETTING_NAMES } from './job.js';

// The text of a key does not say whether an argument was missing: "user-xNaNy" may be a real key, and a hash of
// `undefined` looks like any other. So the constructor is called again with a placeholder for what was missing, and
// a setting that changes depends on it.

/** An argument's position, followed by property names. `['0', 'plan']` is the first argument's `plan`. */
type Path = string[];

export const MOST_ARGUMENTS = 16;
const POSITIONS = Array.from({ length: MOST_ARGUMENTS }, (_, at) => at);

/**
 * Whether the settings of `job`, which was constructed with `args`, need a value that is not in `args`. They do if:
 *
 * - a missing value has become text, as in the queue "plan-undefined"; or
 * - a setting depends on a required argument that the job does not store, so that no payload could show it.
 *
 * An argument that the job does store may be left out: `this.fairBy = this.tenant = tenant` then gives no key.
 */
export function lacksArgument(job: Job, args: unknown[], payload: object): boolean {
  const type = job.constructor as Class<Job>;
  const settings = describeSettings(job, payload);
  const isUnstoredAndUsed = (path: Path): boolean => {
    const filled = Number(path[0]) < requiredCount(type) && constructWith(type, args, [path]);
    if (!filled || !isDeepStrictEqual(dataOf(filled), dataOf(job))) return false;
    return !isDeepStrictEqual(describeSettings(filled, payload), settings);
  };
  const isMadeText = (word: string): boolean =>
    settings.join().includes(word) &&
    makesText(word, type, without(word, args) as unknown[], without(word, payload) as object);
  return ['undefined', 'NaN'].some(isMadeText) || missingPaths(type, args).some(isUnstoredAndUsed);
}

/**
 * Whether an object in place of the arguments that were left out changes a setting. For `constructor(id, options = {})`,
 * a string in that place changes nothing, because it has none of the options.
 */
export function usesOmittedOptions(job: Job, args: unknown[], payload: object): boolean {
  const type = job.constructor as Class<Job>;
  const settings = describeSettings(job, payload);
  return [payload, placeholder()].some((options) => {
    const filled = constructWith(
      type,
      POSITIONS.map((at) => (args[at] === undefined ? options : args[at])),
      [],
    );
    return filled !== undefined && !isDeepStrictEqual(describeSettings(filled, payload), settings);
  });
}

function missingPaths(type: Class<Job>, args: unknown[]): Path[] {
  const omitted = POSITIONS.filter((at) => args[at] === undefined).map((at) => [String(at)]);
  return [...omitted, ...traceReads(type, args).missing];
}

/** Constructs the job with a placeholder at each path. */
function constructWith(type: Class<Job>, args: unknown[], paths: Path[]): Job | undefined {
  const construction = constructAsFarAsPossible(type, paths.reduce<unknown>(fill, args) as unknown[]);
  return construction.hasEnded ? construction.job : undefined;
}

/** Whether a missing value puts the word into a setting. The arguments and the payload must not have the word. */
function makesText(word: string, type: Class<Job>, args: unknown[], payload: object): boolean {
  const job = constructWith(type, args, []);
  if (!job) return false;
  const settings = describeSettings(job, payload);
  const missing = missingPaths(type, args);
  return [missing, ...missing.map((path) => [path])].some((paths) => {
    const filled = constructWith(type, args, paths);
    const others = filled ? describeSettings(filled, payload, withPlaceholders) : [];
    return others.some((other, at) => firstDiffersAt(word, settings[at]!, other));
  });
}

/** A copy in whose strings the word is misspelt, so that a real id such as "xNaNy" is not taken for a missing value. */
function without(word: string, value: unknown): unknown {
  if (typeof value === 'string') return value.replaceAll(word, `${word.slice(0, -1)}x`);
  if (Array.isArray(value)) return value.map((item) => without(word, item));
  if (!value || Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, without(word, item)]));
}

/** True for "undefined" in "plan-undefined" and "plan-1", where the placeholder has taken the place of the word. */
function firstDiffersAt(word: string, text: string, other: string): boolean {
  const at = text.indexOf(word);
  return at >= 0 && other.startsWith(text.slice(0, at)) && !other.startsWith(word, at);
}

/** Calls the constructor, and tells whether it looks inside its arguments, and which properties it does not find. */
export function traceReads(type: Class<Job>, args: unknown[]): { hasRead: boolean; missing: Path[] } {
  const trace = { hasRead: false, missing: [] as Path[] };
  const watch = (value: unknown, path: Path): unknown => {
    if (!value || Object.getPrototypeOf(value) !== Object.prototype) return value;
    return new Proxy(value, {
      get(target, key) {
        const found: unknown = Reflect.get(target, key);
        if (typeof key === 'symbol' || key === 'toJSON' || key in Object.prototype) return found;
        trace.hasRead = true;
        if (found === undefined) trace.missing.push([...path, key]);
        return watch(found, [...path, key]);
      },
    });
  };
  constructAsFarAsPossible(
    type,
    args.map((each, at) => watch(each, [String(at)])),
  );
  return trace;
}

/** Takes almost any use, such as `user.plan.toLowerCase()` or `id % 4`. Its depth is limited, so that loops end. */
function placeholder(depth = 8): unknown {
  if (depth === 0) return undefined;
  return new Proxy(() => undefined, {
    apply: () => placeholder(depth - 1),
    get(_target, key) {
      if (key === Symbol.toPrimitive) return () => 1;
      if (key === Symbol.iterator) return () => [placeholder(depth - 1)].values();
      return typeof key === 'symbol' ? undefined : placeholder(depth - 1);
    },
  });
}

/** For getters and key functions, which read the payload and not the arguments. */
function withPlaceholders(data: object): object {
  return new Proxy(data, { get: (...args): unknown => Reflect.get(...args) ?? placeholder() });
}

/** A copy of `value` that has a placeholder at the path. */
function fill(value: unknown, [key, ...rest]: Path): unknown {
  if (key === undefined) return placeholder();
  const inner = fill((value as Record<string, unknown>)[key], rest);
  return Object.assign(Array.isArray(value) ? [...value] : { ...(value as object) }, { [key]: inner });
}

/** The parameters before the first with a default value. A class without a constructor has those of its parent. */
function requiredCount(type: Function): number {
  const parent: unknown = Object.getPrototypeOf(type);
  return type.length || (typeof parent === 'function' ? requiredCount(parent) : 0);
}

/** The settings as text to compare. They are not checked, because a placeholder would not pass. */
function describeSettings(job: Job, payload: object, wrap = (data: object) => data): string[] {
  const data = { ...dataOf(job), ...payload };
  const stored = Object.entries(data).filter(([key]) => !SETTING_NAMES.includes(key));
  // Not an object that inherits from the job, where a stored placeholder would pass for a method and stay.
  const copy = Object.create(Reflect.getPrototypeOf(job), Object.getOwnPropertyDescriptors(job)) as Job;
  const withData = assignData(copy, stored);
  const describe = (name: string): string => {
    try {
      const given: unknown = Reflect.get(withData, name, wrap(withData));
      const value: unknown = typeof given === 'function' ? given(wrap(data)) : given;
      // A time that is counted from now differs between two calls.
      if (value instanceof Date) return Number.isNaN(value.getTime()) ? 'an invalid date' : 'a date';
      return value === undefined ? '' : inspect(value);
    } catch {
      return 'an error';
    }
  };
  return SETTING_NAMES.map(describe);
}
