import { Pool, poolLimits } from '../server/pool.js';
import { Presences } from '../server/presences.js';
import type { ServerOptions } from '../server/server-options.js';
import { type PostgresConnection, PostgresConnector } from './postgres-connector.js';
import { readServerFacts } from './server-facts.js';

/** The connections to one database, which the shards in its schemas share. */
export interface PostgresServer {
  connector: PostgresConnector;
  pool: Pool<PostgresConnection>;
  presences: Presences<PostgresConnection>;
  description: string;
  close(): Promise<void>;
}

export async function openPostgresServer(options: ServerOptions): Promise<PostgresServer> {
  const connector = await PostgresConnector.open(options);
  try {
    const connection = await connector.connect();
    const { description, maxAccountConnections } = await readServerFacts(connection, connector.where);
    const pool = new Pool(connector, poolLimits(options.pool, maxAccountConnections));
    pool.adopt(connection);
    return { connector, pool, presences: new Presences(pool), description, close: () => pool.close() };
  } catch (error) {
    await connector.close();
    throw error;
  }
}
