import pg from 'pg';

/** With this, each test database has a role that owns a schema of that name, and nothing else. */
const SCHEMA = process.env.QUEUETY_TEST_POSTGRES_SCHEMA;

const NUMBERS = [pg.types.builtins.INT8, pg.types.builtins.NUMERIC];
const types = { getTypeParser: (oid) => (NUMBERS.includes(oid) ? Number : pg.types.getTypeParser(oid)) };

export async function connectToPostgres(url: string) {
  const client = new pg.Client({ connectionString: url, types });
  // A database is dropped under the connections that are left.
  await client.on('error', () => {}).connect();
  return {
    /** Takes `?` for a value, as the other engines do. Returns the rows of the last statement. */
    async query(statement: string, values: unknown[] = []) {
      let count = 0;
      const text = values.length > 0 ? statement.replaceAll('?', () => `$${++count}`) : statement;
      return [await client.query(text, values)].flat().at(-1)!.rows;
    },
    end: () => client.end(),
    announcedPid: (client as any).processID,
  };
}

export async function createPostgresDatabase(serverUrl: string, name: string) {
  const url = Object.assign(new URL(serverUrl), { pathname: name });
  const server = await connectToPostgres(serverUrl);
  const [{ pid }] = await server.query('SELECT pg_backend_pid() AS pid');
  await server.query(`CREATE DATABASE ${name}`);
  // The tests' own queries find Queuety's tables without their schema, and make their own tables in `public`.
  await server.query(`ALTER DATABASE ${name} SET search_path = public, queuety`);
  await server.end();
  const adminUrl = url.href;
  if (SCHEMA) {
    const admin = await connectToPostgres(adminUrl);
    await admin.query(`
      CREATE ROLE ${name} LOGIN PASSWORD 'test';
      CREATE SCHEMA ${SCHEMA} AUTHORIZATION ${name};
      ALTER ROLE ${name} SET search_path = ${SCHEMA};
      REVOKE ALL ON SCHEMA public FROM PUBLIC`);
    await admin.end();
    Object.assign(url, { username: name, password: 'test' });
  }
  return {
    url: url.href,
    adminUrl,
    isPooled: pid !== server.announcedPid,
    dropStatements: [`DROP DATABASE ${name} WITH (FORCE)`, ...(SCHEMA ? [`DROP ROLE ${name}`] : [])],
  };
}
