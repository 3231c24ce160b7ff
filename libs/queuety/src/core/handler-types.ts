import type { Observable } from 'rxjs';
import type { JobContract } from './job-contract.js';
import type { Class } from './job-middleware.js';
import type { Stored } from './stored.js';

// What the compiler can tell about a job from its contract or its class. A job that is given by name has `unknown` for both
// its payload and its result.

/** A handler, or an instance of a job class. */
export type Runnable = { handle(payload: never, context: never): unknown };

/** A handler that takes many jobs in one call. */
export type BulkRunnable = { handleBulk(jobs: never, context: never): unknown };

/** What stands for a handler and also has types. */
export type TypedHandler = JobContract | Class<Runnable | BulkRunnable>;

/**
 * The compiler infers type arguments from `From`, and then checks the value against `Expected`. That keeps one signature
 * for all kinds of handlers, so an error names the wrong field and does not list overloads.
 */
export type Checking<From, Expected> = [From] extends [never] ? From : NoInfer<Expected>;

/** Any value. Unlike `unknown`, it makes the compiler keep `'red'` in what a callback returns, and not widen it to `string`. */
export type AnyValue =
  '' | 0 | boolean | readonly AnyValue[] | { readonly [key: string]: AnyValue } | {} | null | undefined;

/** `First`, unless that is `unknown` or `any`. */
export type FirstKnown<First, Second> = unknown extends First ? Second : First;

/** What a function's return value comes to: the value, its promise's, or the last of its Observable. */
export type Settled<Returned> = Awaited<Returned> extends Observable<infer Value> ? Value : Awaited<Returned>;

/** What its `handle` comes to. */
export type ResultOf<H extends { handle(...args: never[]): unknown }> = Settled<ReturnType<H['handle']>>;

/** What the handler gives, for a contract, a handler's class or an instance of a job class. */
export type ResultFor<Handler> =
  Handler extends JobContract<unknown, infer Result, unknown>
    ? Result
    : Handler extends Class<infer H extends Runnable>
      ? ResultOf<H>
      : Handler extends Runnable
        ? ResultOf<Handler>
        : unknown;

/** The result as it is read back from the database. */
export type StoredResult<Handler> = Stored<ResultFor<Handler>>;

/** `Job` declares these settings, and a handler has no use for them. */
type IsJobClass<H> = 'tries' | 'concurrencyGroup' | 'isolate' extends keyof H ? true : false;

/** The type of the first parameter. A function that has none takes anything. */
export type FirstOf<Parameters extends unknown[]> = Parameters extends []
  ? unknown
  : [Parameters[0]] extends [never]
    ? unknown
    : Parameters[0];

/** The first parameter of its `handle`, or the payload of the jobs that its `handleBulk` takes. */
export type ParameterOf<H> = H extends { handle(...args: infer Parameters): unknown }
  ? FirstOf<Parameters>
  : H extends { handleBulk(jobs: infer Jobs, context: never): unknown }
    ? [Jobs] extends [never]
      ? unknown
      : Jobs extends readonly { payload: infer Payload }[]
        ? Payload
        : unknown
    : unknown;

/** A job class may have private properties, which the compiler cannot list. So only the public ones are checked. */
// oxlint-disable-next-line typescript/no-explicit-any
type PropertiesOf<H> = { [Key in keyof H as H[Key] extends Function ? never : Key]?: H[Key] } & Record<
  string,
  any
>;

/** The payload that a dispatch takes. For a class, that is what the schema in its `config()` takes, or else its handler. */
export type InputFor<Handler> =
  Handler extends JobContract<unknown, unknown, infer Input>
    ? Input
    : Handler extends Class<infer H>
      ? H extends { config(): { schema: { '~standard': { types?: { input: infer Input } | undefined } } } }
        ? Input
        : IsJobClass<H> extends true
          ? PropertiesOf<H> | undefined
          : ParameterOf<H>
      : unknown;

/** The payload may be left out where the handler takes none. */
export type PayloadField<Input> = undefined extends Input ? { payload?: Input } : { payload: Input };

/** For a call with no payload. The compiler's error then quotes this sentence. */
export type WithoutPayload<Handler> = Checking<
  Handler,
  undefined extends InputFor<Handler> ? Handler : ['This job needs a payload']
>;
