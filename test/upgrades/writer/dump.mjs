// Each function returns the `statements` that make a database's tables, and their `rows`.
import { DatabaseSync } from '@photostructure/sqlite';
import { createConnection } from 'mysql2/promise';
import pg from 'pg';

export function dumpSqlite(url) {
  const database = new DatabaseSync(url.slice('sqlite:'.length));
  const objects = database.prepare("SELECT * FROM sqlite_master WHERE name LIKE 'queuety%'").all();
  const tables = objects.filter(({ type }) => type === 'table').map(({ name }) => name);
  const rows = tables.map((name) => [name, database.prepare(`SELECT * FROM ${name}`).all()]);
  database.close();
  return { statements: objects.map(({ sql }) => sql), rows: Object.fromEntries(rows) };
}

export async function dumpMysql(url) {
  const typeCast = (field, next) => (/STRING|BLOB/.test(field.type) ? field.string('utf8') : next());
  const connection = await createConnection({ uri: url, typeCast });
  const query = async (text) => (await connection.query(text))[0];
  const dump = { statements: [], rows: {} };
  for (const name of (await query('SHOW TABLES')).flatMap(Object.values)) {
    dump.statements.push((await query(`SHOW CREATE TABLE ${name}`))[0]['Create Table']);
    dump.rows[name] = await query(`SELECT * FROM ${name}`);
  }
  await connection.end();
  return dump;
}

/** PostgreSQL cannot print a table's definition, so that is taken from the release's own `migration`. */
export async function dumpPostgres(url, migration) {
  pg.types.setTypeParser(pg.types.builtins.INT8, Number);
  const client = new pg.Client(url);
  await client.connect();
  const query = async (text) => (await client.query(text)).rows;
  // Without the schema's name, the tables can be loaded into any schema.
  const statements = migration
    .filter((statement) => /^(CREATE|ALTER) /.test(statement))
    .map((statement) => statement.replaceAll('"public".', ''));
  for (const each of await query('SELECT * FROM pg_sequences WHERE last_value IS NOT NULL'))
    statements.push(`SELECT setval('${each.sequencename}', ${each.last_value})`);
  const rows = {};
  for (const { tablename } of await query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"))
    rows[tablename] = await query(`SELECT * FROM ${tablename}`);
  await client.end();
  return { statements, rows };
}
