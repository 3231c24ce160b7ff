import { types } from 'node:util';

type Leaf = string | number | boolean | null | undefined | Date;

/**
 * Says for each part of an answer what a viewer without 'payloads' gets: `true` sends a plain value as it is, a function
 * returns a stand-in, and an object has a rule for each field. The rule for a list is the rule for its items.
 */
export type Disclosure<T> =
  | (() => T)
  | ([T] extends [Leaf | readonly Leaf[]]
      ? true
      : [NonNullable<T>] extends [readonly (infer Item)[]]
        ? Fields<Item>
        : Fields<NonNullable<T>>);

export type Fields<T> = { [Key in keyof T]-?: Disclosure<T[Key]> };

/** The rules for fields that hold no user data. */
export const shown = <const Key extends string>(...keys: Key[]): Record<Key, true> =>
  Object.fromEntries(keys.map((key) => [key, true])) as Record<Key, true>;

/** Returns a copy with only what the rule names, so a field that has no rule is left out. It never changes `value`. */
export function disclose(value: unknown, rule: unknown): unknown {
  if (value === null || value === undefined) return value;
  if (typeof rule === 'function') return rule();
  if (Array.isArray(value)) return value.map((item) => disclose(item, rule));
  if (typeof value !== 'object' || types.isDate(value)) return rule === true ? value : undefined;
  return Object.fromEntries(
    Object.entries(rule as object).map(([key, each]) => [key, disclose(Reflect.get(value, key), each)]),
  );
}
