import { STATUS_CODES } from 'node:http';
import { digest } from './digest.js';
import type { JobError } from './job-error.js';
import { printable } from './printable.js';

const LONGEST = 190;

/** Three digits are a status code at the start, or after a word that says so. */
const STATUS =
  /(?:^|[a-z_]{0,20}(?:status|code|http|error|response|answered|returned|responded with|failed with)["':=\s(]{0,4})\d{3}\b(?![-.]\w)/;
const EMAIL = /[\p{L}\w.+-]{1,64}(?:['’][\p{L}\w.+-]{1,64}){0,2}@[\p{L}\w-]+(?:\.[\p{L}\w-]+)+/gu;
/** A nanoid may have hyphens anywhere. */
const WORD = /[\w-]+(?:\.[\w-]+)*/;
const PARTS = new RegExp(`(${STATUS.source})|${WORD.source}`, 'giu');
/** A property's name, in the message of a TypeError, is no value. */
const QUOTED = /(?<![\w'"]|reading )(['"])(.{1,200}?)\1(?!\w)/g;
const BEFORE_REASON = /(?:reason|error|code|failed|declined|refused|rejected|said|says|because)[:=\s]*$/i;
const HTTP_REASONS = new Set(Object.values(STATUS_CODES));

/** Any word with a digit, ids such as `cus_NffrFeUf`, and random letters, whose case changes more often than a name's. */
function isId(word: string): boolean {
  if (/\d|^[a-z]{2,8}_\w*[A-Z]/.test(word)) return true;
  const syllables = word.match(/[A-Z]?[a-z]+|[A-Z]/g) ?? [];
  return (
    word.length >= 16 && /[a-z]/.test(word) && /[A-Z]/.test(word) && word.length / syllables.length < 3.5
  );
}

/** A phrase is a reason, unless all its words have capitals, as a name's do. So is what the words before it call one. */
const isReason = (quoted: string, before: string): boolean =>
  /\s\p{Ll}+(?![\w@])/u.test(quoted) || HTTP_REASONS.has(quoted) || BEFORE_REASON.test(before);

const withoutQuotedValues = (text: string): string =>
  text.replace(QUOTED, (whole, quote: string, quoted: string, at: number) =>
    isReason(quoted, text.slice(Math.max(at - 20, 0), at)) ? whole : `${quote}#${quote}`,
  );

/** The same text for errors that differ only in their values: numbers, ids, addresses and quoted names. */
export function errorGroupOf({ name, message }: JobError): string {
  // The first line of these says nothing.
  const isJson = /^\s*(?:\{\s*"|\[\s*[[{"])/.test(message);
  const gist =
    isJson || /^\s*\n/.test(message) ? message.trim().replace(/\s+/g, ' ') : message.split('\n', 1)[0]!;
  const unaddressed = gist.replace(EMAIL, '#');
  const general = (isJson ? unaddressed : withoutQuotedValues(unaddressed)).replace(PARTS, (part, status) =>
    !status && isId(part) ? '#' : part,
  );
  const text = printable(`${name}: ${general}`);
  return text.length > LONGEST
    ? `${text.slice(0, LONGEST - 8).toWellFormed()}… ${digest(text).slice(0, 6)}`
    : text;
}
