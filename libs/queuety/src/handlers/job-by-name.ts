import { isDeepStrictEqual } from 'node:util';
import { InvalidInputException } from '../core/exceptions.js';
import type { Class } from '../core/job-middleware.js';
import { assignData, type ClassSettings, dataOf, settingsOf } from './job-instance.js';
import { type Construction, constructAsFarAsPossible, type Job, SETTING_NAMES } from './job.js';
import { refuseMisnamedSettings, sourceOf } from './misnamed-settings.js';
import { lacksArgument, MOST_ARGUMENTS, traceReads, usesOmittedOptions } from './missing-arguments.js';

// A schedule, a batch callback or `dispatch('Name', payload)` makes a job without an instance. Its settings are
// instance properties, so only the constructor can tell them. It is called with the payload's values: for
// `constructor(readonly accountId: number)` and the payload { accountId: 7 }, that is `new SyncJob(7)`. A call is
// trusted if it ends with the payload's data and lacks no argument, or if the settings are the same whatever the
// arguments.

type Data = Record<string, unknown>;

/** Passed once in place of the arguments, to see in which property each one ends up. */
const MARKERS = Array.from({ length: MOST_ARGUMENTS }, (_, at) => `<argument ${at + 1}>`);

/** Returns a function that gives the class's settings for a payload. It constructs nothing until it is called. */
export function settingsByName(type: Class<Job>): (payload: unknown) => ClassSettings {
  let keys: (string | undefined)[] | undefined;
  return (payload) => {
    keys ??= keysOfParameters(type);
    const data: Data = { ...(payload as object) };
    const tried = guessArguments(type, keys, data).map((args) => ({
      args,
      ...constructAsFarAsPossible(type, args),
    }));
    // A call that leaves out a property of the payload may have fallen back on a default.
    const storedCount = (job: Job): number => Object.keys(dataOf(job)).filter((key) => key in data).length;
    const ended = tried.filter(({ hasEnded }) => hasEnded);
    const trusted = ended
      .filter(({ job }) => holds(job!, data))
      .toSorted((a, b) => storedCount(b.job!) - storedCount(a.job!))
      .find(({ job, args }) => !lacksArgument(job!, args, data));
    if (trusted) return read(trusted.job!, data);
    if (
      ended.some(({ job, args }) => lacksArgument(job!, args, data) || usesOmittedOptions(job!, args, data))
    )
      throw unknownSettings(type);
    return readAgreed(type, [...tried, constructAsFarAsPossible(type, MARKERS)], data);
  };
}

/** The payload's values by where the markers ended up, its values in their order, and the payload as one object. */
function guessArguments(type: Class<Job>, keys: (string | undefined)[], data: Data): unknown[][] {
  const { job } = constructAsFarAsPossible(type, Object.values(data));
  // Nothing shows that a value is in the right position unless the job stores it under its name.
  const inOrder = Object.entries(data).map(([key, value]) => (job && key in job ? value : undefined));
  const asObject = traceReads(type, [data]).hasRead ? [[data]] : [];
  return [keys.map((key) => key && data[key]), inOrder, ...asObject];
}

function keysOfParameters(type: Class<Job>): (string | undefined)[] {
  const { job } = constructAsFarAsPossible(type, MARKERS);
  const data = Object.entries(job ? dataOf(job) : {});
  return MARKERS.map((marker) => data.find(([, value]) => value === marker)?.[0]);
}

function holds(job: Job, data: Data): boolean {
  return Object.entries(dataOf(job)).every(
    ([key, value]) => !(key in data) || isDeepStrictEqual(value, data[key]),
  );
}

function read(job: Job, data: Data): ClassSettings {
  refuseMisnamedSettings(job, dataOf(job));
  const stored = Object.entries(data).filter(([key]) => !SETTING_NAMES.includes(key));
  return settingsOf(assignData(job, stored), data);
}

function readAgreed(type: Class<Job>, constructions: Construction[], data: Data): ClassSettings {
  const ended = constructions.filter(({ hasEnded }) => hasEnded);
  const jobs = (ended.length > 0 ? ended : constructions).flatMap(({ job }) => job ?? []);
  const [first, ...others] = jobs.map((job) => read(job, data));
  // A constructor that threw may have been about to set more.
  const isWhole = (job: Job): boolean =>
    ended.length > 0 ||
    SETTING_NAMES.every(
      (name) => name in job || !new RegExp(`\\bthis\\.${name}\\s*=[^=]`).test(sourceOf(type)),
    );
  const isSound = first && jobs.every(isWhole);
  if (isSound && others.every((other) => isDeepStrictEqual(other, first))) return first;
  throw unknownSettings(type);
}

function unknownSettings(type: Class<Job>): InvalidInputException {
  return new InvalidInputException(
    `The settings of ${type.name} depend on constructor arguments that cannot be told from its payload. ` +
      'Dispatch an instance of it, give those arguments default values, or give those settings as getters.',
  );
}
