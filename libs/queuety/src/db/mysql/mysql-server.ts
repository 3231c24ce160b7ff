import type { EntitySchema } from 'typeorm';
import { Pool, poolLimits } from '../server/pool.js';
import { Presences } from '../server/presences.js';
import type { ServerOptions } from '../server/server-options.js';
import { MysqlConnector } from './mysql-connector.js';
import type { OwnConnection } from './own-connection.js';
import type { ServerFacts } from './server-facts.js';

/** The connections to one server, which the shards in its databases share. */
export interface MysqlServer extends ServerFacts {
  connector: MysqlConnector;
  pool: Pool<OwnConnection>;
  presences: Presences<OwnConnection>;
  close(): Promise<void>;
}

export async function openMysqlServer(
  options: ServerOptions,
  entities: EntitySchema[],
): Promise<MysqlServer> {
  const connector = await MysqlConnector.open(options, entities);
  try {
    const facts = await connector.meetServer();
    const pool = new Pool(connector, poolLimits(options.pool, facts.maxAccountConnections));
    return { ...facts, connector, pool, presences: new Presences(pool), close: () => pool.close() };
  } catch (error) {
    await connector.close();
    throw error;
  }
}
