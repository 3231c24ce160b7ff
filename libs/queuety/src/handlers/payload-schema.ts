import { type Check, refuse } from '../core/checks.js';
import { printable } from '../core/printable.js';
import { describeIssue, type Issue } from './schema-issues.js';

type Verdict<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** What Zod, Valibot, ArkType and others have in common: https://standardschema.dev */
export interface PayloadSchema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Verdict<Output> | Promise<Verdict<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

/** What a handler with this schema is given. */
export type PayloadOf<Schema> = Schema extends PayloadSchema<unknown, infer Output> ? Output : never;

const MOST_ISSUES_NAMED = 5;

export const isSchema = (value: unknown): value is PayloadSchema =>
  typeof (value as PayloadSchema | undefined)?.['~standard']?.validate === 'function';

export const checkSchema: Check<PayloadSchema> = (value, label) =>
  isSchema(value) ? value : refuse(label, 'a Standard Schema, such as one of Zod, Valibot or ArkType', value);

/** For a job class, which keeps the properties that its schema leaves out. */
export function keepingOtherProperties(schema: PayloadSchema): PayloadSchema {
  const validate = (data: unknown): Verdict<unknown> | Promise<Verdict<unknown>> => {
    const merge = (verdict: Verdict<unknown>): Verdict<unknown> =>
      verdict.issues ? verdict : { value: { ...(data as object), ...(verdict.value as object) } };
    const verdict = schema['~standard'].validate(data);
    return verdict instanceof Promise ? verdict.then(merge) : merge(verdict);
  };
  // An error shows only the keys that it finds in the schema, so the wrapper must hold the original.
  const wrapper = { '~standard': { ...schema['~standard'], validate }, schema };
  return wrapper;
}

/** Returns the parsed value, or a promise of it if the schema is asynchronous. `subject` names the job in the error. */
export function parsePayload(
  schema: PayloadSchema,
  payload: unknown,
  subject: string,
  Refusal: new (message: string) => Error,
): unknown {
  const valueOf = (verdict: Verdict<unknown>): unknown => {
    if (!verdict.issues) return verdict.value;
    const named = Array.from(verdict.issues)
      .slice(0, MOST_ISSUES_NAMED)
      .map((issue) => describeIssue(issue, schema, payload))
      .join(', ');
    const more = verdict.issues.length - MOST_ISSUES_NAMED;
    throw new Refusal(
      `The schema of ${printable(subject)} refuses ${named}${more > 0 ? ` and ${more} more` : ''}.`,
    );
  };
  const verdict = schema['~standard'].validate(payload);
  return verdict instanceof Promise ? verdict.then(valueOf) : valueOf(verdict);
}
