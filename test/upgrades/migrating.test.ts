import { Test } from '@nestjs/testing';
import { createConnection } from 'mysql2/promise';
import { QueuetyModule } from 'queuety';
import { describe, expect, it, onTestFinished } from 'vitest';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { boot, eventually, handler } from '../support/app.js';
import { mysqlEngines } from '../support/engines.js';
import { start } from '../support/processes.js';
import { allEngines, emptyDatabase, FIXTURES, loadFixture } from './support.js';

const migrate = ({ url }) => start('dist/esm/cli/main.js', { args: ['migrate', '--database', url] });

/** Returns every row that the fixture had, with the columns that it had. */
async function readRows({ rows, query }) {
  const tables = Object.keys(rows).filter(
    (table) => rows[table].length > 0 && !/migrations|versions/.test(table),
  );
  const asText = (table, row) =>
    Object.keys(rows[table][0])
      .map((column) => String(row[column]))
      .join();
  const read = async (table) => [
    table,
    (await query(`SELECT * FROM ${table} ${table === 'queuety_jobs' ? "WHERE handler <> 'debounced'" : ''}`))
      .map((row) => asText(table, row))
      .toSorted(),
  ];
  return Object.fromEntries(await Promise.all(tables.map(read)));
}

async function expectMigrated(database, before) {
  // Apart from debounced workflows, the kind of a spent budget is the only stored value that a migration changes.
  const queuety_gates = before.queuety_gates.map((row) =>
    row.replace(/^((?:job|run):\d+),budget,/, '$1,spending,'),
  );
  expect(await readRows(database)).toEqual({ ...before, queuety_gates });
  const versions = await database.query('SELECT * FROM queuety_versions ORDER BY version');
  expect(versions.map((row) => [row.version, String(row.oldest_release)])).toEqual([
    [2, '0.1.0'],
    [3, '0.3.0'],
  ]);
  // An earlier release refuses to start if this table has a version that it does not know.
  expect(await database.query('SELECT version FROM queuety_migrations ORDER BY version')).toEqual([
    { version: 1 },
    { version: 3 },
  ]);
}

describe.each(FIXTURES)('the migration from %s on %s', (version, engine) => {
  it('keeps every row and records each version, when it is run three times at once', async () => {
    const database = await loadFixture(version, engine);
    const before = await readRows(database);
    await expect(boot(database, { migrate: false })).rejects.toThrow(/out of date.*queuety migrate/);

    if (version === '0.1.0') {
      // Processes are slow to start, so the older fixtures get three apps in this one.
      await Promise.all([boot(database), boot(database), boot(database)]);
    } else {
      for (const running of [migrate(database), migrate(database), migrate(database)])
        expect({ ...(await running.exited), stderr: running.stderr }).toMatchObject({ code: 0, stderr: '' });
    }
    await expectMigrated(database, before);
    await boot(database, { migrate: false });
  });
});

describe.each(allEngines)('the migration from 0.2.0 on %s', (engine) => {
  it('can be repeated, whichever statement it was cut off after', async () => {
    const database = await loadFixture('0.2.0', engine);
    const before = await readRows(database);
    const module = await Test.createTestingModule({
      imports: [QueuetyModule.forRoot({ database: database.url })],
    }).compile();
    onTestFinished(() => module.close());
    const statements = await module.get(ENGINE).store.pendingMigrations();
    // A second queue in the same database lends its connections, so that nothing migrates the first one yet.
    const driver = await (await boot(database, { tablePrefix: 'other_' })).app.get(ENGINE).store.driver();

    // Each round repeats the statements of the one before, as a boot after a crash does.
    for (let cut = 1; cut < statements.length; cut++) {
      const script = statements.slice(0, cut);
      // PostgreSQL's are one transaction, which ends with its connection.
      await (engine === 'postgres' ? database.query(script.join(';')) : driver.changeSchema(script));
      await expect(boot(database, { migrate: false })).rejects.toThrow(/out of date.*queuety migrate/);
    }
    await driver.changeSchema(statements);
    await driver.changeSchema(statements);
    await expectMigrated(database, before);
    await boot(database, { migrate: false });
  });
});

describe.each(allEngines)('the schema version on %s', (engine) => {
  it.each([true, false])('may be later, if it only adds (migrate: %s)', async (mayMigrate) => {
    const database = await emptyDatabase(engine);
    await boot(database);
    await database.query('ALTER TABLE queuety_jobs ADD COLUMN mood text');
    await database.query("INSERT INTO queuety_versions VALUES (99, '0.3.0')");
    const { queuety } = await boot(database, { migrate: mayMigrate, providers: [handler('mail')] });
    await queuety.dispatch('mail');
    expect(await queuety.flush()).toBe(1);
  });

  it('names the release to upgrade to, if it does more', async () => {
    const database = await emptyDatabase(engine);
    await boot(database);
    await database.query('INSERT INTO queuety_migrations VALUES (99)');
    await database.query("INSERT INTO queuety_versions VALUES (99, '7.1.0')");
    await expect(boot(database)).rejects.toThrow('Upgrade the queuety package to 7.1.0 or later');
  });
});

describe.each(mysqlEngines)('a migration on %s', (engine) => {
  const INSERT = `
    INSERT INTO queuety_jobs (handler, queue, state, tier, max_attempts, created_at, available_at, payload)
    VALUES ('mail', 'default', 4, 3, 3, 0, 0, 'null')`;

  it('lets dispatches through while it waits for an open transaction, and resumes after a kill', async () => {
    const database = await loadFixture('0.1.0', engine);
    const open = await createConnection(database.url);
    onTestFinished(() => open.end());
    await open.query('BEGIN');
    await open.query(INSERT);

    const killed = migrate(database);
    const alters =
      "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'ALTER%queuety_jobs%'";
    await eventually(async () => expect(await database.query(alters)).toHaveLength(1));
    // Behind an ALTER that kept its place, the server would give this up.
    await database.query(`SET SESSION lock_wait_timeout = 2; ${INSERT}`);
    await killed.kill('SIGKILL');

    const resumed = migrate(database);
    await open.query('COMMIT');
    expect(await resumed.exited).toMatchObject({ code: 0 });
    const { queuety } = await boot(database, { migrate: false, providers: [handler('mail')] });
    expect((await queuety.list({ handler: 'mail' })).items).toHaveLength(2);
  });
});
