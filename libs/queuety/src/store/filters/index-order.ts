import { Sql, sql } from '../../db/sql.js';
import { directionOf, type Span } from './job-filter.js';

/**
 * A condition and an ORDER BY that read one value's part of an index, in the order of the ids that follow that column.
 *
 * PostgreSQL's order names the column too, which keeps its planner off the primary key. MariaDB's must not, because it
 * would then sort all the rows with that value.
 */
export function seekInOrder(column: Sql, value: string, id: Sql, { after, before, order }: Span): Sql {
  return new Sql((spelling) => {
    const { dialect } = spelling;
    const byId = sql`${id} ${directionOf(order)}`;
    const ordering = dialect.engine === 'postgres' ? sql`${column} ${directionOf(order)}, ${byId}` : byId;
    return sql`
      ${dialect.equalsInOrder(column, sql`${value}`)} AND ${id} > ${after} AND ${id} < ${before}
      ORDER BY ${ordering}`.spell(spelling);
  });
}
