import { Priority } from 'queuety';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { boot } from '../support/app.js';
import { onEveryEngine, onEveryServer } from '../support/engines.js';
import { appDataSource, recorder } from '../support/jobs.js';

onEveryEngine('copy', (database) => {
  it("dispatches a job with the original's payload and settings, due at once and without its key", async () => {
    const { ran, Step } = recorder();
    const { queuety } = await boot(database, { providers: [Step] });
    const payload = { at: new Date(0), text: 'x'.repeat(70_000) };
    const original = await queuety
      .dispatch('step', payload)
      .onQueue('slow')
      .withPriority(Priority.High)
      .maxAttempts(4)
      .withTags('user:1')
      .unique('a')
      .delay('1d');
    const id = await queuety.copy({ handler: 'step', key: 'a' });
    await queuety.flush();
    expect(ran).toEqual([payload]);
    expect(await queuety.find(id)).toMatchObject({
      queue: 'slow',
      priority: Priority.High,
      maxAttempts: 4,
      tags: ['user:1'],
    });
    expect(await queuety.find({ handler: 'step', key: 'a' })).toMatchObject({
      id: original,
      status: 'pending',
    });
  });

  it.each(['has', 'lacks'])(
    'works out the tags of a new payload in an app that %s the handler',
    async (mode) => {
      const { ran, failing, Step } = recorder({ tags: (user) => [`user:${user}`] });
      const worker = await boot(database, { providers: [Step] });
      const { queuety } = mode === 'has' ? worker : await boot(database);
      failing.add(1);
      const buried = await worker.queuety.dispatch('step', 1).withTags('import');
      await worker.queuety.flush();
      const id = await queuety.copy(buried, { payload: 2 });
      await worker.queuety.flush();
      expect(ran).toEqual([1, 2]);
      expect(await queuety.find(id)).toMatchObject({ status: 'completed', tags: ['import', 'user:2'] });
      expect(await queuety.count({ tag: 'user:1' })).toBe(1);
    },
  );

  it("refuses a payload that fails the handler's schema, and a job that is gone", async () => {
    const { queuety } = await boot(database, { providers: [recorder({ schema: z.number() }).Step] });
    const id = await queuety.dispatch('step', 1);
    await expect(queuety.copy(id, { payload: 'one' })).rejects.toThrow(/step/);
    await expect(queuety.copy(id + 1000)).rejects.toMatchObject({ name: 'JobNotFoundException' });
    expect(await queuety.count()).toBe(1);
  });
});

onEveryServer('copy in a transaction', (database) => {
  it('finds a job that the transaction has dispatched', async () => {
    const { queuety } = await boot(database);
    await (
      await appDataSource(database)
    ).transaction(async (manager) => {
      await queuety.copy(await queuety.dispatch('step', 1).inTransaction(manager), { manager });
      expect(await queuety.count()).toBe(0);
    });
    expect(await queuety.count()).toBe(2);
  });
});
