import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { TestDatabase } from '../support/engines.js';

/** In lower case, because a limit's target escapes capitals. */
export const MARKER = 'zqmarkerofatenantqz';

/** Base64 gives other text at each of three offsets. The ends are cut, because they depend on the neighbouring bytes. */
const inBase64 = [0, 1, 2].map((offset) =>
  Buffer.from(' '.repeat(offset) + MARKER)
    .toString('base64')
    .slice(4, -4),
);
const inHex = Buffer.from(MARKER).toString('hex');
const FORMS = [
  MARKER,
  inHex,
  inHex.toUpperCase(),
  ...inBase64,
  ...inBase64.map((text) => text.replaceAll('+', '-').replaceAll('/', '_')),
];

export const hasMarker = (text: string) => FORMS.some((form) => text.includes(form));

const SCHEMA_QUERIES = {
  sqlite: `SELECT tables.name AS owner, columns.name AS field, columns.type AS kind
    FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'`,
  postgres: `SELECT table_name AS owner, column_name AS field, data_type AS kind
    FROM information_schema.columns WHERE table_schema = ANY (current_schemas(false))`,
  mysql: `SELECT table_name AS owner, column_name AS field, data_type AS kind
    FROM information_schema.columns WHERE table_schema = DATABASE()`,
};

/** The columns of each of Queuety's tables that could hold text, as the database itself lists them. */
export async function textColumnsOf({ engine, query }: TestDatabase) {
  const tables: Record<string, string[]> = {};
  for (const { owner, field, kind } of await query(SCHEMA_QUERIES[engine] ?? SCHEMA_QUERIES.mysql)) {
    if (!String(owner).startsWith('queuety_')) continue;
    const columns = (tables[String(owner).slice('queuety_'.length)] ??= []);
    if (!/^(tiny|small|big)?int/i.test(String(kind))) columns.push(String(field));
  }
  return tables;
}

/** Each as `table.column`, sorted. */
export async function columnsWithMarker(database: TestDatabase) {
  const found: string[] = [];
  for (const [table, columns] of Object.entries(await textColumnsOf(database))) {
    const rows = await database.query(`SELECT * FROM queuety_${table}`);
    for (const column of columns)
      if (rows.some((row) => hasMarker(String(row[column])))) found.push(`${table}.${column}`);
  }
  return found.toSorted();
}

const run = async (program: string, args: string[], env = {}) =>
  (await promisify(execFile)(program, args, { maxBuffer: 2 ** 28, env: { ...process.env, ...env } })).stdout;

/** What a backup holds: the output of the server's own dump program, or every row of every SQLite table. */
export async function dumpOf({ engine, url, adminUrl, query }: TestDatabase): Promise<string> {
  if (engine === 'postgres') return run('pg_dump', ['--dbname', adminUrl!]);
  if (engine === 'sqlite') {
    const tables = await query("SELECT name FROM sqlite_master WHERE type = 'table'");
    const rows = await Promise.all(tables.map(({ name }) => query(`SELECT * FROM "${name}"`)));
    return rows
      .flat()
      .map((row) => Object.values(row).join('\t'))
      .join('\n');
  }
  const { hostname, port, username, password, pathname } = new URL(url);
  const address = [`--host=${hostname}`, `--port=${port || 3306}`, `--user=${decodeURIComponent(username)}`];
  return run('mariadb-dump', ['--no-defaults', ...address, '--single-transaction', pathname.slice(1)], {
    MYSQL_PWD: decodeURIComponent(password),
  });
}
