import type { Work } from '../../store/driver.js';
import { CONTROL } from '../../store/schema/entities.js';
import { type Sql, sql } from '../../store/sql.js';

/** Two sessions are on one database if they give the same answer. A copy has the same installation, so the name counts too. */
function identifyBy(databaseName: Sql): Work<string> {
  const query = sql`SELECT ${databaseName} AS name, installation FROM ${CONTROL} WHERE id = 2`;
  return async (session) => (await session.all<object>(query)).flatMap(Object.values).join();
}

export const identifyMysql = identifyBy(sql`HEX(DATABASE())`);
export const identifyPostgres = identifyBy(sql`current_database()::text`);
