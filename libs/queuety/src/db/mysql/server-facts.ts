import { InvalidInputException } from '../../core/exceptions.js';
import type { OwnConnection } from './own-connection.js';

export interface ServerFacts {
  description: string;
  /** The connection's own database. */
  database: string;
  /** Whether the server takes names of databases in any letter case. */
  foldsNames: boolean;
  maxPacketBytes: number;
  maxAccountConnections: number;
}

// These speak MySQL's protocol, and most claim its version, but they do not lock rows as InnoDB does. TiDB and
// Dolt accept SKIP LOCKED and lock nothing.
const LOOKALIKES =
  /TiDB|Dolt|SingleStore|MemSQL|OceanBase|MatrixOne|StarRocks|Doris|ClickHouse|Databend|Greptime|Manticore/i;

/** Refuses a server on which two workers could claim one job. */
export async function readServerFacts(connection: OwnConnection, where: string): Promise<ServerFacts> {
  const ask = async <Row>(query: string): Promise<Row> => (await connection.send([query]))[0]!.rows[0] as Row;

  const { version, comment } = await ask<{ version: string; comment: string }>(
    'SELECT VERSION() AS version, @@version_comment AS comment',
  );
  const [lookalike] = LOOKALIKES.exec(`${version} ${comment} ${connection.greeting}`) ?? [];
  if (lookalike) {
    throw new InvalidInputException(
      `The server at ${where} is ${lookalike}, where SKIP LOCKED cannot be relied on to keep a job from running ` +
        'twice. Queuety works on MySQL 8.0+, MariaDB 10.6+, PostgreSQL 15+ and SQLite.',
    );
  }
  const [release, major, minor] = /(\d+)\.(\d+)\.\d+/.exec(version.replace(/^5\.5\.5-/, '')) ?? [];
  const [product, least] = /mariadb/i.test(version) ? ['MariaDB', 10_006] : ['MySQL', 8000];
  const description = `${product} ${release} at ${where}`;
  if (!(Number(major) * 1000 + Number(minor) >= least)) {
    throw new InvalidInputException(
      `${description} is too old: Queuety needs SKIP LOCKED, from MySQL 8.0 or MariaDB 10.6.`,
    );
  }

  const { packet, connections, name, folds } = await ask<{
    packet: number;
    connections: number;
    name: string;
    folds: number;
  }>(
    'SELECT @@max_allowed_packet AS packet, @@max_user_connections AS connections, ' +
      'HEX(DATABASE()) AS name, @@lower_case_table_names AS folds',
  );
  return {
    description,
    database: Buffer.from(name, 'hex').toString(),
    foldsNames: folds > 0,
    maxPacketBytes: packet,
    maxAccountConnections: connections > 0 ? connections : Infinity,
  };
}
