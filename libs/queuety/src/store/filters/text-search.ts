import { distinct } from '../../core/collections.js';
import { foldCase } from '../../core/fold-case.js';
import { SearchText } from '../../core/search-text.js';
import { NO_KEY } from '../../core/vault.js';
import type { Session } from '../../db/driver.js';
import { idIn, join, raw, type Sql, sql } from '../../db/sql.js';
import { openPayload, showMetadata, showPayload } from '../encryption/sealed-jobs.js';
import { vaultOf } from '../encryption/vault-of.js';
import { errorOfDropped, HAS_DROPPED_RESULT, showResult } from '../jobs/dropped-result.js';
import { showErrors } from '../jobs/job-facts.js';
import { inReads, readSizes, SEARCHED_BYTES } from '../jobs/job-sizes.js';
import { IN_PAYLOADS, SEPARATE_PAYLOAD } from '../jobs/payloads.js';
import { type JobRow, JOBS } from '../schema/entities.js';

// Engines disagree on the case of letters beyond ASCII. So SQL only rules out the jobs that lack one fragment of the
// text, and the others are read and compared here.

const COLUMNS = ['payload', 'options', 'errors'].map(raw);
/** A page needs only the first matches, so the jobs are not all read at once even if they are small. */
const JOBS_AT_ONCE = 50;
const UNREADABLE = JSON.stringify(NO_KEY);

const longest = (texts: readonly string[]): string =>
  texts.reduce((a, b) => (b.length > a.length ? b : a), '');

const RARE_FORMS: Record<string, string> = { σ: 'ς', ß: 'ẞ' };

const casesOf = (letter: string): string[] =>
  distinct([letter, letter.toUpperCase(), RARE_FORMS[letter] ?? letter]).filter(
    (each) => foldCase(each) === letter,
  );

/** No fragment holds a character that JSON escapes or LIKE reads. */
function patternsOf(folded: string): { patterns: string[]; isLowered: boolean } {
  const ascii = longest(folded.match(/[a-z\d@. -]+/g) ?? []).trim();
  // No engine lowers every kind of i to this one.
  const pattern = `%${ascii.replaceAll('i', '%')}%`;
  const [first, second] = longest(folded.match(/[^\0-\x7f\p{M}]+/gu) ?? []);
  if (first === undefined || ascii.length > 2) return { patterns: [pattern], isLowered: true };
  const fragments = casesOf(first).flatMap((one) =>
    second === undefined ? one : casesOf(second).map((two) => one + two),
  );
  return { patterns: fragments.map((fragment) => `%${fragment}%`), isLowered: false };
}

/** True for every job that has the text. */
export function mayHaveText(text: string): Sql {
  const tests = new Map<string, Sql[]>();
  for (const { patterns, isLowered } of new SearchText(text).forms.map(patternsOf)) {
    const subjects = COLUMNS.map((column) => (isLowered ? sql`LOWER(${column})` : column));
    for (const pattern of patterns)
      tests.set(
        pattern,
        subjects.map((subject) => sql`${subject} LIKE ${pattern}`),
      );
  }
  return sql`(${join([...tests.values()].flat(), ' OR ')} OR seal IS NOT NULL OR payload = ${IN_PAYLOADS} OR ${HAS_DROPPED_RESULT})`;
}

/** Returns those of the jobs that have the text, in their order, and stops once it has `most`. */
export async function withText(
  session: Session,
  ids: number[],
  text: string | undefined,
  most = Infinity,
): Promise<number[]> {
  if (text === undefined) return ids;
  const search = new SearchText(text);
  const vault = vaultOf(session);
  const found: number[] = [];
  for (const slice of inReads(await readSizes(session, ids, SEARCHED_BYTES), JOBS_AT_ONCE)) {
    const rows = await session.all<
      Pick<JobRow, 'id' | 'handler' | 'seal' | 'payload' | 'options' | 'errors'> &
        Record<'separate' | 'dropped', string | null>
    >(sql`
      SELECT id, handler, seal, payload, options, errors, ${SEPARATE_PAYLOAD} AS separate,
        CASE WHEN ${HAS_DROPPED_RESULT} THEN result END AS dropped
      FROM ${JOBS.by(undefined, 'AS job')} WHERE ${idIn(slice)}`);
    const matches = rows.filter((row) => {
      const { id, payload, separate, dropped } = row;
      const last =
        dropped === null ? showErrors(vault, row).at(-1) : errorOfDropped(showResult(vault, id, dropped)!);
      const shown = showPayload(vault, row, separate ?? payload);
      // To pass over the job would be a wrong answer.
      if (shown === UNREADABLE) openPayload(vault, row, separate ?? payload);
      return (
        search.isIn(shown) ||
        search.isIn(showMetadata(vault, row)) ||
        search.isIn(last && `${last.name}: ${last.message}`)
      );
    });
    found.push(...slice.filter((id) => matches.some((row) => row.id === id)));
    if (found.length >= most) break;
  }
  return found;
}
