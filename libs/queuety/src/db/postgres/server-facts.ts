import { InvalidInputException } from '../../core/exceptions.js';
import { printable } from '../../core/printable.js';
import type { PostgresConnection } from './postgres-connector.js';

export interface ServerFacts {
  description: string;
  schema: string;
  hasSchema: boolean;
  maxAccountConnections: number;
}

/** These speak PostgreSQL's protocol, but do not lock rows as it does. */
const LOOKALIKES = /CockroachDB|-YB-|Redshift|Greenplum|Materialize|RisingWave|CrateDB|QuestDB|Doltgres/i;
const LONGEST_NAME_BYTES = 63;

/** Refuses a server on which two workers could claim one job, or that could not store every payload. */
export async function readServerFacts(
  connection: PostgresConnection,
  where: string,
  wantedSchema: string | undefined,
): Promise<ServerFacts> {
  const ask = async <Row>(text: string, ...values: string[]): Promise<Row> =>
    (await connection.send([{ text, values }]))[0]!.rows[0] as Row;

  const { version } = await ask<{ version: string }>('SELECT version() AS version');
  const [, release = '0'] = /^PostgreSQL (\d+(?:\.\d+)?)/.exec(version) ?? [];
  if (LOOKALIKES.test(version) || parseInt(release) < 15) {
    throw new InvalidInputException(
      `The server at ${where} is ${printable(version.replace(/ (on |\().*/, ''))}, but Queuety needs PostgreSQL 15 or later.`,
    );
  }

  const facts = await ask<{ encoding: string; schema: string; hasSchema: number; connections: number }>(
    `SELECT current_setting('server_encoding') AS encoding, schema,
      EXISTS (SELECT 1 FROM pg_namespace WHERE nspname = schema) AS has_schema,
      (SELECT rolconnlimit FROM pg_roles WHERE rolname = session_user) AS connections
    FROM COALESCE(NULLIF($1, ''), current_schema()::text, 'public') AS schema`,
    wantedSchema ?? '',
  );
  const { encoding, schema, hasSchema, connections } = facts;
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    throw new InvalidInputException(
      `The database at ${where} has the encoding ${encoding}, which cannot hold every payload. Queuety needs UTF8.`,
    );
  }
  if (Buffer.byteLength(wantedSchema ?? '') > LONGEST_NAME_BYTES || wantedSchema?.includes('\0'))
    throw new InvalidInputException(`schema must be a name of up to ${LONGEST_NAME_BYTES} bytes.`);
  return {
    description: `PostgreSQL ${release} at ${where}${schema === 'public' ? '' : `, schema ${schema}`}`,
    schema,
    hasSchema: hasSchema === 1,
    maxAccountConnections: connections > 0 ? connections : Infinity,
  };
}
