import { HASHED, SEALED } from '../../core/vault.js';
import { allOf, columns, FOR_UPDATE, type Scalar, type Sql, sql } from '../../db/sql.js';
import type { Table } from '../../db/table.js';
import { placeOf } from '../encryption/sealed-jobs.js';
import { IN_PARTS } from '../encryption/sealed-steps.js';
import { CHUNKS, EVENTS, LOGS, RESULTS, STEPS } from '../schema/entities.js';
import type { Tally } from './tally.js';

/** A value may take megabytes. */
const ROWS_AT_ONCE = 25;

/** One column of a table whose rows belong to jobs. */
interface JobColumn<Row> {
  table: Table<Row>;
  index?: string;
  column: keyof Row & string;
  /** Returns nothing for a value that stays. */
  rewrite(tally: Tally, row: Row, text: string): string | undefined;
}

const sealed = <Row>(
  table: Table<Row>,
  column: keyof Row & string,
  place: (row: Row) => string,
  index?: string,
): JobColumn<Row> => ({
  table,
  column,
  index,
  rewrite: (tally, row, text) => tally.reseal(text, place(row)),
});

const COLUMNS = [
  sealed(STEPS, 'outcome', ({ jobId, name }) => placeOf.step(jobId, name)),
  sealed(STEPS, 'error', ({ jobId, name }) => placeOf.stepError(jobId, name)),
  sealed(RESULTS, 'items', ({ jobGroupId, part }) => placeOf.results(jobGroupId, part)),
  sealed(EVENTS, 'payload', ({ jobId, name }) => placeOf.event(jobId, name), 'job'),
  sealed(CHUNKS, 'items', ({ jobId, lastSeq }) => placeOf.chunks(jobId, lastSeq)),
  sealed(LOGS, 'line', ({ jobId }) => placeOf.log(jobId), 'job'),
  {
    table: EVENTS,
    index: 'job',
    column: 'sendKey',
    rewrite: ({ vault }: Tally, _row: unknown, text: string) => vault.hash(text),
  },
] as unknown as JobColumn<Record<string, Scalar>>[];

/** Rewrites the steps, events, chunks and logs of the jobs in this range of ids. */
export async function rekeyValues(total: Tally, firstId: number, lastId: number): Promise<void> {
  for (const { table, index, column, rewrite } of COLUMNS) {
    const name = columns([column]);
    const isStale = sql`
      job_id BETWEEN ${firstId} AND ${lastId} AND ${name} NOT IN (${['', IN_PARTS]})
      AND ${name} NOT LIKE ${column === 'sendKey' ? `${HASHED}%` : `${SEALED}${total.vault.keyId}:%`}`;
    const keyOf = (row: Record<string, Scalar>): Sql =>
      allOf(...table.spec.key.map((key) => sql`${columns([key])} = ${row[key]!}`));
    // The rows that cannot be read stay in the answer, ahead of the others.
    for (let [skipped, count] = [0, ROWS_AT_ONCE]; count === ROWS_AT_ONCE;) {
      const before = total.unreadable;
      count = await total.transact(async ({ session }, tally) => {
        const rows = await session.all<Record<string, Scalar>>(sql`
          SELECT ${table.columns} FROM ${table.by(index)} WHERE ${isStale} LIMIT ${ROWS_AT_ONCE} OFFSET ${skipped} ${FOR_UPDATE}`);
        for (const row of rows) {
          const text = rewrite(tally, row, row[column] as string);
          if (text === undefined) continue;
          session.defer(sql`UPDATE ${table.by()} SET ${name} = ${text} WHERE ${keyOf(row)}`);
          tally.rewritten++;
        }
        return rows.length;
      });
      skipped += total.unreadable - before;
    }
  }
}
