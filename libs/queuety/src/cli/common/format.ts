import { types } from 'node:util';
import Table from 'cli-table3';
import type { JobError } from '../../core/job-error.js';
import { printable } from '../../core/printable.js';

type Cell = string | number | null | undefined;

const BORDER_PARTS = [
  ...['top', 'bottom'].flatMap((edge) => [edge, `${edge}-mid`, `${edge}-left`, `${edge}-right`]),
  ...['left', 'mid', 'right'].flatMap((edge) => [edge, `${edge}-mid`]),
];
const CHARS = { ...Object.fromEntries(BORDER_PARTS.map((part) => [part, ''])), middle: '  ' };
const STYLE = { head: [], border: [], 'padding-left': 0, 'padding-right': 0 };

export const numeral = (count: number): string => count.toLocaleString('en-US');

export const counted = (count: number, noun: string): string =>
  `${numeral(count)} ${noun}${count === 1 ? '' : 's'}`;

export const quoted = (name: string): string => `"${printable(name)}"`;

/** In UTC, which reads the same on every machine. */
export const moment = (date: Date | null): string | null =>
  date && date.toISOString().replace(/\.\d+Z$/, 'Z');

/** Columns without borders, so that `grep` and `awk` work on them. */
export function grid(rows: Cell[][], colAligns: Table.HorizontalAlignment[] = []): string {
  const lines = new Table({ chars: CHARS, style: STYLE, colAligns });
  lines.push(...rows.map((row) => row.map((cell) => printable(String(cell ?? '-')))));
  return lines
    .toString()
    .split('\n')
    .map((line) => line.trimEnd())
    .join('\n');
}

/** One row for each item, under the columns' names. Columns of numbers are set to the right. */
export function table<Item>(items: readonly Item[], columns: Record<string, (item: Item) => Cell>): string {
  const rows = items.map((item) => Object.values(columns).map((cellOf) => cellOf(item)));
  const head = Object.keys(columns).map((name) => name.toUpperCase());
  return grid(
    [head, ...rows],
    head.map((_name, at) => (rows.some((row) => typeof row[at] === 'number') ? 'right' : 'left')),
  );
}

/** JSON.stringify throws on a BigInt, and drops what a Map or a Set holds. */
function plain(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key];
  if (types.isUint8Array(original)) return Buffer.from(original).toString('base64');
  if (types.isMap(value) || types.isSet(value)) return [...value];
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)))
    return String(value);
  return value ?? null;
}

export const toJson = (value: unknown): string => JSON.stringify(value, plain);

export const headline = ({ name, message }: JobError): string => `${name}: ${message}`;
