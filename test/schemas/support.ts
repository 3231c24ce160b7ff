import { randomBytes } from 'node:crypto';
import { describe, onTestFinished } from 'vitest';
import { queryServer, serverEngines } from '../support/engines.js';
import { emptyDatabase } from '../upgrades/support.js';

export const describePostgres = describe.runIf(serverEngines.includes('postgres'));

/** Acts as the superuser in an empty database, or in the given one, with PostgreSQL's default `search_path`. */
export async function asAdmin(given?) {
  const { adminUrl: url } = given ?? (await emptyDatabase('postgres'));
  const name = new URL(url).pathname.slice(1);
  const query = (text: string) => queryServer(url, text);
  await queryServer(process.env.QUEUETY_TEST_POSTGRES_URL!, `ALTER DATABASE ${name} RESET search_path`);
  return {
    url,
    name,
    query,

    /** The schemas that have a queue. */
    async homes() {
      const rows = await query(
        "SELECT schemaname FROM pg_tables WHERE tablename = 'queuety_jobs' ORDER BY 1",
      );
      return rows.map(({ schemaname }) => schemaname);
    },

    /** A role that may log in, and has the rights that `grants` gives to `$role`. */
    async newRole(grants = '') {
      const role = `queuety_role_${randomBytes(6).toString('hex')}`;
      await query(`CREATE ROLE ${role} LOGIN PASSWORD 'test'; ${grants.replaceAll('$role', role)}`);
      onTestFinished(() => query(`DROP OWNED BY ${role} CASCADE; DROP ROLE ${role}`).then(() => {}));
      return { role, url: Object.assign(new URL(url), { username: role, password: 'test' }).href };
    },
  };
}

export const grantsOn = (schema: string) =>
  `GRANT USAGE ON SCHEMA ${schema} TO $role; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${schema} TO $role`;
