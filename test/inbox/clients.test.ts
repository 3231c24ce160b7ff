import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { expect, it, onTestFinished } from 'vitest';
import { boot } from '../support/app.js';
import { onEveryServer, onSqlite, queryServer, type TestDatabase } from '../support/engines.js';
import { recorder } from '../support/jobs.js';

/** Makes a role that may insert into the inbox and into `orders`, and returns a function that runs SQL as that role. */
async function insertOnlyClient(database: TestDatabase) {
  const role = `shop_${randomBytes(6).toString('hex')}`;
  const adminUrl = database.adminUrl ?? database.url;
  const admin = (statement: string) => queryServer(adminUrl, statement);
  const { hostname, port, pathname } = new URL(adminUrl);
  const name = pathname.slice(1);
  await admin('CREATE TABLE orders (id INT PRIMARY KEY)');

  if (database.engine !== 'postgres') {
    await admin(`
      CREATE USER ${role}@'${hostname}' IDENTIFIED BY 'test';
      GRANT INSERT ON ${name}.queuety_inbox TO ${role}@'${hostname}';
      GRANT INSERT, TRIGGER, SELECT ON ${name}.orders TO ${role}@'${hostname}';
      CREATE DEFINER = ${role}@'${hostname}' TRIGGER send_receipt AFTER INSERT ON orders FOR EACH ROW
        INSERT INTO queuety_inbox (handler, payload) VALUES ('step', JSON_OBJECT('orderId', NEW.id))`);
    onTestFinished(async () => void (await admin(`DROP USER ${role}@'${hostname}'`)));
    const flags = ['--no-defaults', '-h', hostname, '-P', port, '-u', role, '-ptest', name, '-e'];
    return { prefix: '', run: (statement: string) => promisify(execFile)('mariadb', [...flags, statement]) };
  }

  const [{ schemaname: schema }] = await admin(
    "SELECT schemaname FROM pg_tables WHERE tablename = 'queuety_inbox'",
  );
  await admin(`
    CREATE ROLE ${role} LOGIN PASSWORD 'test';
    GRANT USAGE ON SCHEMA ${schema}, public TO ${role};
    GRANT INSERT ON ${schema}.queuety_inbox, public.orders TO ${role};
    CREATE OR REPLACE FUNCTION send_receipt() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
      INSERT INTO ${schema}.queuety_inbox (handler, payload) VALUES ('step', jsonb_build_object('orderId', NEW.id));
      RETURN NULL;
    END $$;
    CREATE TRIGGER send_receipt AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION send_receipt()`);
  onTestFinished(
    async () => void (await admin(`DROP TABLE orders; DROP OWNED BY ${role}; DROP ROLE ${role}`)),
  );
  const url = Object.assign(new URL(adminUrl), { username: role, password: 'test' }).href;
  return {
    prefix: `${schema}.`,
    run: (statement: string) => promisify(execFile)('psql', ['-X', url, '-c', statement]),
  };
}

onEveryServer('A role that may only insert into the inbox', (database) => {
  it("dispatches from the server's own client and from a trigger, and reads nothing", async () => {
    const { ran, Step } = recorder();
    const { queuety } = await boot(database, { providers: [Step] });
    const { prefix, run } = await insertOnlyClient(database);

    await run(`INSERT INTO ${prefix}queuety_inbox (handler, payload) VALUES ('step', '{"orderId": 7}')`);
    await run('INSERT INTO orders VALUES (8), (9)');
    await run('BEGIN; INSERT INTO orders VALUES (10); ROLLBACK');
    for (const table of ['inbox', 'jobs'])
      await expect(run(`SELECT * FROM ${prefix}queuety_${table}`)).rejects.toThrow(/denied/);
    await queuety.flush({ concurrency: 1 });
    expect(ran).toEqual([{ orderId: 7 }, { orderId: 8 }, { orderId: 9 }]);
  });
});

onSqlite('A trigger', (database) => {
  it('dispatches a job, also with its payload as a blob', async () => {
    const { ran, Step } = recorder();
    const { queuety } = await boot(database, { providers: [Step] });
    await database.query('CREATE TABLE orders (id INT PRIMARY KEY)');
    await database.query(`
      CREATE TRIGGER send_receipt AFTER INSERT ON orders BEGIN
        INSERT INTO queuety_inbox (handler, payload) VALUES ('step', CAST(json_object('orderId', NEW.id) AS BLOB));
      END`);
    await database.query('INSERT INTO orders VALUES (8)');
    await queuety.flush();
    expect(ran).toEqual([{ orderId: 8 }]);
  });
});
