import { InvalidInputException } from '../../core/exceptions.js';
import { printable } from '../../core/printable.js';
import type { PostgresConnection } from './postgres-connector.js';

export interface ServerFacts {
  description: string;
  maxAccountConnections: number;
}

/** These speak PostgreSQL's protocol, but do not lock rows as it does. */
const LOOKALIKES = /CockroachDB|-YB-|Redshift|Greenplum|Materialize|RisingWave|CrateDB|QuestDB|Doltgres/i;

/** Refuses a server on which two workers could claim one job, or that could not store every payload. */
export async function readServerFacts(connection: PostgresConnection, where: string): Promise<ServerFacts> {
  const ask = async <Row>(text: string): Promise<Row> =>
    (await connection.send([{ text, values: [] }]))[0]!.rows[0] as Row;

  const { version } = await ask<{ version: string }>('SELECT version() AS version');
  const [, release = '0'] = /^PostgreSQL (\d+(?:\.\d+)?)/.exec(version) ?? [];
  if (LOOKALIKES.test(version) || parseInt(release) < 15) {
    throw new InvalidInputException(
      `The server at ${where} is ${printable(version.replace(/ (on |\().*/, ''))}, but Queuety needs PostgreSQL 15 or later.`,
    );
  }

  const { encoding, connections } = await ask<{ encoding: string; connections: number }>(
    `SELECT current_setting('server_encoding') AS encoding,
      (SELECT rolconnlimit FROM pg_roles WHERE rolname = session_user) AS connections`,
  );
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    throw new InvalidInputException(
      `The database at ${where} has the encoding ${encoding}, which cannot hold every payload. Queuety needs UTF8.`,
    );
  }
  return {
    description: `PostgreSQL ${release} at ${where}`,
    maxAccountConnections: connections > 0 ? connections : Infinity,
  };
}
