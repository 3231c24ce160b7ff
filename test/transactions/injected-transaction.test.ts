import { ClsPluginTransactional, getTransactionToken, TransactionHost } from '@nestjs-cls/transactional';
import { ClsModule } from 'nestjs-cls';
import { expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { onEveryServer } from '../support/engines.js';
import { allJobs, appDataSource } from '../support/jobs.js';
import { ormsFor } from './orms.js';

async function openTypeOrm(database) {
  const dataSource = await appDataSource(database);
  return {
    client: dataSource.manager,
    adapt: (manager) => manager,
    begin: (work) => dataSource.transaction(work),
  };
}

onEveryServer("the proxy of nestjs-cls's @InjectTransaction()", (database) => {
  it.each([...ormsFor(database.engine), ['TypeORM', openTypeOrm] as const])(
    'stands for the current transaction of %s',
    async (_name, open) => {
      const { client, adapt, begin } = await open(database);
      const adapter = {
        connection: client,
        optionsFactory: () => ({
          getFallbackInstance: () => client,
          wrapWithTransaction: (_options, work, setClient) => begin((tx) => (setClient(tx), work())),
        }),
      };
      const plugins = [new ClsPluginTransactional({ adapter, enableTransactionProxy: true })];
      const { app, queuety } = await boot(database, {
        imports: [ClsModule.forRoot({ plugins })],
        transaction: () => adapt(proxy),
      });
      const proxy = app.get(getTransactionToken());
      const transact = (work) => TransactionHost.getInstance().withTransaction(work);

      const undone = transact(async () => {
        await queuety.dispatch('step', 'undone');
        throw new Error('undo');
      });
      await expect(undone).rejects.toThrow('undo');
      await queuety.dispatch('step', 'outside');

      // The second transaction waits for the first one's key, while the first one dispatches again.
      const unique = () => queuety.dispatch('step', 'unique').unique().inTransaction(adapt(proxy));
      let letSecondBegin;
      const hasKey = new Promise((resolve) => (letSecondBegin = resolve));
      let letFirstGoOn;
      const isWaiting = new Promise((resolve) => (letFirstGoOn = resolve));
      const ids = await Promise.all([
        transact(async () => {
          const id = await unique();
          letSecondBegin();
          await isWaiting;
          await queuety.dispatch('step', 'later');
          return id;
        }),
        transact(async () => {
          await hasKey;
          const id = unique().then((each) => each);
          setImmediate(() => setImmediate(letFirstGoOn));
          return id;
        }),
      ]);
      expect(ids[1]).toBe(ids[0]);
      const payloads = (await allJobs(queuety)).map((job) => job.payload);
      expect(payloads.toSorted()).toEqual(['later', 'outside', 'unique']);
    },
  );
});
