import type { ClientBase, Connection, FieldDef, Submittable } from 'pg';
import { rowMaker } from '../row-maker.js';
import type { Reply } from '../server/pipelined-session.js';
import { type PreparedStatements, UNNAMED } from './prepared-statements.js';

type Parameter = string | number | readonly number[];

/** Text travels apart from its statement, so that no payload shows in the server's log or in `pg_stat_activity`. */
export interface Statement {
  text: string;
  values: Parameter[];
}

const BOOLEAN = 16;
const BIGINT = 20;
const TEXT = 25;
const BIGINT_ARRAY = 1016;
/** int8, int2, int4, float8 and numeric. */
const NUMBERS = [20, 21, 23, 701, 1700];

// A text column cannot hold NUL, which names, labels and errors can. This escape keeps their order, and never touches JSON.
/* oxlint-disable no-control-regex */
export const escapeNul = (text: string): string =>
  text.replace(/[\0\x01]/g, (character) => (character === '\0' ? '\x01\x01' : '\x01\x02'));
export const unescapeNul = (text: string): string =>
  text.includes('\x01')
    ? text.replace(/\x01[\x01\x02]/g, (pair) => (pair === '\x01\x01' ? '\0' : '\x01'))
    : text;

const typeOf = (value: Parameter): number =>
  typeof value === 'string' ? TEXT : typeof value === 'number' ? BIGINT : BIGINT_ARRAY;
const encode = (value: Parameter): string =>
  typeof value === 'string'
    ? escapeNul(value)
    : typeof value === 'number'
      ? String(value)
      : `{${value.join()}}`;

/**
 * Sends statements in one round trip, and returns a reply for each. Unless they begin a transaction, they commit
 * together at the end. After an error the server skips the rest.
 */
export function sendPipeline(
  client: ClientBase,
  statements: readonly Statement[],
  prepared?: PreparedStatements,
): Promise<Reply[]> {
  return new Promise((resolve, reject) => {
    client.query(
      new Pipeline(statements, prepared, (error, replies) => (error ? reject(error) : resolve(replies!))),
    );
  });
}

/** A custom query, as pg-cursor is one: pg hands it the server's messages. The app's type parsers play no part. */
class Pipeline implements Submittable {
  private readonly replies: Reply[] = [];
  private rows: object[] = [];
  private toRow: ((cells: readonly unknown[]) => object) | undefined;

  constructor(
    private readonly statements: readonly Statement[],
    private readonly prepared: PreparedStatements | undefined,
    /** pg wraps this to end its own timers. */
    public callback: (error: Error | undefined, replies?: Reply[]) => void,
  ) {}

  submit(connection: Connection): void {
    connection.stream.cork();
    for (const name of this.prepared?.takeExpired() ?? []) connection.close({ type: 'S', name }, true);
    for (const { text, values } of this.statements) {
      const { name, isParsed } = this.prepared?.prepare(text) ?? UNNAMED;
      if (!isParsed) connection.parse({ name, text, types: values.map(typeOf) as never }, true);
      connection.bind({ statement: name, values: values.map(encode) }, true);
      connection.describe({ type: 'P' }, true);
      connection.execute({}, true);
    }
    connection.sync();
    connection.stream.uncork();
  }

  handleRowDescription({ fields }: { fields: FieldDef[] }): void {
    const readers = fields.map(({ dataTypeID }): ((cell: string) => unknown) => {
      if (dataTypeID === BOOLEAN) return (cell) => (cell === 't' ? 1 : 0);
      return NUMBERS.includes(dataTypeID) ? Number : unescapeNul;
    });
    this.toRow = rowMaker(fields, (cell, at) => readers[at]!(cell as string));
  }

  handleDataRow({ fields }: { fields: unknown[] }): void {
    this.rows.push(this.toRow!(fields));
  }

  /** The tag ends with the number of rows, as in `UPDATE 3`. */
  handleCommandComplete({ text }: { text: string }): void {
    this.replies.push({ rows: this.rows, changed: Number(/\d*$/.exec(text)![0]) });
    this.rows = [];
  }

  handleError(error: Error): void {
    this.prepared?.expire();
    this.callback(error);
  }

  handleReadyForQuery(): void {
    this.callback(undefined, this.replies);
  }
}
