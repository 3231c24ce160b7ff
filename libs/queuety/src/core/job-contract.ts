/** Holds a contract's checked config. `Symbol.for`, so that the ESM and the CommonJS copy know each other's contracts. */
export const JOB_CONTRACT = Symbol.for('queuety.job-contract');

/**
 * A job's name, config and types, without its code. `defineJob` makes one, and it is accepted wherever a handler's name is.
 * The handler gets a `Payload` and gives a `Result`. A dispatch takes an `Input`, which differs only if a schema converts it.
 */
export interface JobContract<Payload = unknown, Result = unknown, Input = Payload> {
  /** The name that is stored with each job. */
  readonly name: string;
  /** For the compiler only. It has no value at run time. */
  readonly '~job': { readonly payload: Payload; readonly result: Result; readonly input: Input };
}

export function isJobContract(value: unknown): value is JobContract {
  return typeof value === 'object' && value !== null && JOB_CONTRACT in value;
}

/** Returns a contract's name, and any other value as it is, for the caller to check. */
export const nameIfContract = (value: unknown): unknown => (isJobContract(value) ? value.name : value);
