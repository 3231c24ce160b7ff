import type { Driver } from '../../db/driver.js';
import { sql } from '../../db/sql.js';

// Under this setting, MariaDB's default from 11.6 on, locking a key that has changed since the caller's snapshot
// would roll back the caller's whole transaction.
const SNAPSHOT_ISOLATION = 'innodb_snapshot_isolation';

/** What goes before each statement in a caller's transaction. */
export async function readPreamble(own: Driver): Promise<string> {
  const variables = await own.session((session) =>
    session.all(sql`SHOW VARIABLES LIKE ${SNAPSHOT_ISOLATION}`),
  );
  return variables.length > 0 ? `SET STATEMENT ${SNAPSHOT_ISOLATION} = OFF FOR ` : '';
}
