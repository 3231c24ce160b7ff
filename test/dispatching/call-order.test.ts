import { setImmediate } from 'node:timers/promises';
import { fromKysely } from 'queuety/transactions';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { boot, handler, latch } from '../support/app.js';
import { onEveryServer, onSqlite } from '../support/engines.js';
import { appDataSource } from '../support/jobs.js';
import { ormsFor } from '../transactions/orms.js';

const schemaAfter = (wait: () => Promise<unknown>) => z.number().refine(() => wait().then(() => true));

/** The API lacks the handler `remote`, and the schema of `checked` is asynchronous. */
async function setUp(database) {
  const ran: unknown[] = [];
  const note = (payload) => void ran.push(payload);
  const shared = [handler('local', note), handler('checked', note, { schema: schemaAfter(setImmediate) })];
  const api = await boot(database, { providers: shared });
  const worker = await boot(database, { providers: [...shared, handler('remote', note)] });
  const expectOrderKept = async (join = (job) => job, around = (send) => send()) => {
    const names = ['remote', 'local', 'checked', 'local', 'remote'];
    await around(() =>
      Promise.all(names.map((name, at) => join(api.queuety.dispatch(name, at).orderedBy('key')))),
    );
    await worker.queuety.flush();
    expect(ran.splice(0)).toEqual([0, 1, 2, 3, 4]);
  };
  return { expectOrderKept };
}

onSqlite('dispatches with one order key in one Promise.all', (database) => {
  it('run in the order of their calls, though some wait for published handlers or for a schema', async () => {
    await (await setUp(database)).expectOrderKept();
  });

  it('do not wait for the schema of a job that has no order', async () => {
    const checked = latch();
    const providers = [
      handler('local'),
      handler('checked', () => {}, { schema: schemaAfter(() => checked.opened) }),
    ];
    const { queuety } = await boot(database, { providers });
    const slow = queuety.dispatch('checked', 1);
    const id = await queuety.dispatch('local').orderedBy('key');
    checked.open();
    expect(await slow).toBeGreaterThan(id);
  });
});

onEveryServer('dispatches with one order key in one Promise.all', (database) => {
  it('run in the order of their calls in a transaction of TypeORM or of an adapter', async () => {
    const { expectOrderKept } = await setUp(database);
    const [, open] = ormsFor(database.engine).find(([name]) => name === 'Kysely')!;
    const [dataSource, kysely] = [await appDataSource(database), await open(database)];
    let current;
    const join = (job) => job.inTransaction(current);
    await expectOrderKept(join, (send) => dataSource.transaction((manager) => ((current = manager), send())));
    await expectOrderKept(join, (send) => kysely.begin((trx) => ((current = fromKysely(trx)), send())));
  });
});
