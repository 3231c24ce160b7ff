import type { Issue } from '../core/standard-schema.js';
import { types } from 'node:util';
import { printable } from '../core/printable.js';
import { HIDDEN, isFieldName, valueHiderOf } from '../core/without-values.js';
import { wordsOf } from './schema-words.js';

/** What the libraries add to the standard. ArkType has the issues of a union's or an intersection's parts in `errors`. */
type Details = { expected?: unknown; code?: unknown; type?: unknown; errors?: unknown };

type Schema = { readonly '~standard': object };

/** The libraries whose schemas are known to hold the names of their fields where `wordsOf` finds them. */
const OPEN_VENDORS: unknown[] = ['zod', 'valibot', 'arktype'];
const MOST_PARTS_NAMED = 5;

function pathOf(issue: Issue, schema: Schema, payload: unknown): string {
  const isOpen = OPEN_VENDORS.includes(Reflect.get(schema['~standard'], 'vendor'));
  let [path, holder] = ['', payload];
  for (const step of issue.path ?? []) {
    const key: unknown = typeof step === 'object' ? step?.key : step;
    const isField = typeof key === 'string' && (isOpen ? wordsOf(schema).has(key) : isFieldName(key));
    // A number that is the key of a Map or a record is data too. After a transform, the holder may not be known.
    const isIndex =
      typeof key === 'number' &&
      (Array.isArray(holder) || types.isSet(holder) || !(holder && typeof holder === 'object'));
    path += isIndex ? `[${key}]` : `.${isField ? key : HIDDEN}`;
    holder = types.isMap(holder)
      ? holder.get(key)
      : (holder as Record<string, unknown> | undefined)?.[key as string];
  }
  return `payload${path.slice(0, 120)}`;
}

function ruleOf({ expected, code, type }: Details, payload: unknown): unknown {
  if (typeof expected !== 'string' || expected === '') return code ?? type;
  // The app's own check writes this text while it has the value in hand.
  const isCustom = code === 'predicate' || code === 'custom';
  return `expected ${isCustom ? valueHiderOf(payload)(expected) : expected}`;
}

/** An issue's message may quote the value, so only its path and the rule that it breaks are used. */
export function describeIssue(issue: Issue, schema: Schema, payload: unknown): string {
  const { code, errors } = issue as Details;
  // The `expected` of such an issue is made of its parts' whole messages, with the values.
  if (Array.isArray(errors) && errors.length > 0 && 'expected' in issue) {
    const parts = errors
      .slice(0, MOST_PARTS_NAMED)
      .map((part: Issue) => describeIssue(part, schema, payload));
    if (errors.length > MOST_PARTS_NAMED) parts.push(`${errors.length - MOST_PARTS_NAMED} more`);
    return parts.join(code === 'union' ? ' or ' : ' and ');
  }
  const rule = ruleOf(issue as Details, payload);
  return printable(
    pathOf(issue, schema, payload) + (typeof rule === 'string' ? ` (${rule.slice(0, 90)})` : ''),
  );
}
