import type { PoolConnection } from 'mysql2';
import { PLAIN_ROWS, send } from '../../db/mysql/mysql-connection.js';
import type { Reply } from '../../db/server/pipelined-session.js';
import type { TransactionAdapter } from '../common/transaction-adapter.js';

type Statements = Pick<TransactionAdapter, 'all' | 'run' | 'identify' | 'engine'>;

const ENDINGS = "SHOW SESSION STATUS WHERE Variable_name IN ('Com_begin', 'Com_commit', 'Com_rollback')";
const IN_TRANSACTION = 1568;

export const END_CONNECTION = 'KILL CONNECTION_ID()';

/** For a connection that knows nothing of its transaction. */
export function mysqlStatements(query: (text: string) => Promise<Reply>): Statements {
  return {
    engine: 'mysql',
    all: async (text) => (await query(text)).rows,
    run: async (text) => (await query(text)).changed,
    async identify() {
      // MySQL has no variable that tells of an open transaction, but refuses this statement inside one.
      const probe = query('SET TRANSACTION READ WRITE').then(
        () => false,
        (error: { errno?: number }) => error.errno === IN_TRANSACTION || Promise.reject(error),
      );
      const [isOpen, { rows }] = await Promise.all([probe, query(ENDINGS)]);
      return isOpen ? JSON.stringify(rows) : undefined;
    },
  };
}

export function mysql2Statements(client: object): Statements {
  const connection = client as PoolConnection;
  return mysqlStatements(async (text) => {
    // A connection that closes with no listener would end the process. The app's next statement fails all the same.
    if (text === END_CONNECTION) connection.on('error', () => undefined);
    return (await send(connection, [text], PLAIN_ROWS))[0]!;
  });
}
