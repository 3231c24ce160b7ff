import { type Check, refuse } from './checks.js';

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type Verdict<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** What Zod, Valibot, ArkType and others have in common: https://standardschema.dev */
export interface PayloadSchema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Verdict<Output> | Promise<Verdict<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

export const isSchema = (value: unknown): value is PayloadSchema =>
  typeof (value as PayloadSchema | undefined)?.['~standard']?.validate === 'function';

export const checkSchema: Check<PayloadSchema> = (value, label) =>
  isSchema(value) ? value : refuse(label, 'a Standard Schema, such as one of Zod, Valibot or ArkType', value);
