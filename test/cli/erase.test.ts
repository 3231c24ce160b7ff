import { expect, it } from 'vitest';
import { keyed, OLD } from '../encryption/support.js';
import { newDatabase } from '../shards/support.js';
import { boot } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { appFile, failure, json, run } from './support.js';

const ERASE = ['erase', '--tag', 'user:42'];

onSqlite('queuety erase --module', (database) => {
  it("finds the encrypted jobs that only the handler's config tags, in the chosen shard, and runs no job", async () => {
    const { url } = await newDatabase('sqlite');
    const { queuety } = await boot(database, { ...keyed(OLD), shards: { eu: { database: url } } });
    const eu = queuety.shard('eu');
    for (const shard of [queuety, eu])
      for (const userId of [42, 7]) await shard.dispatch('digest', { userId });
    const setting = { url: database.url, env: { EU_URL: url, QUEUETY_ENCRYPTION_KEYS: OLD } };
    const withModule = [...ERASE, '--module', appFile('tagged.mjs')];
    const other = [{ status: 'pending', attempts: 0, payload: { userId: 7 } }];

    expect(await run(setting, ...ERASE)).toEqual(failure(1, 'digest'));
    expect(await json(setting, ...withModule)).toEqual({ count: 1 });
    expect((await queuety.list()).items).toMatchObject(other);
    expect(await eu.count()).toBe(2);

    expect(await json(setting, ...withModule, '--shard=eu')).toEqual({ count: 1 });
    expect((await eu.list()).items).toMatchObject(other);
    expect((await eu.audit()).items).toMatchObject([
      { action: 'erase', outcome: 'done', details: { count: 1, withheld: ['tag'] } },
    ]);
  });
});

onSqlite('queuety erase', (database) => {
  it('records how many jobs it has deleted, also when something is left', async () => {
    const { queuety } = await boot(database);
    await queuety.batch([1, 2].map(() => ({ handler: 'digest', tags: ['user:42'] })));
    await queuety.dispatch('digest');
    expect(await run(database, ...ERASE)).toEqual(failure(1, 'has deleted 2 jobs'));
    expect((await queuety.audit()).items).toMatchObject([
      { action: 'erase', outcome: 'failed', details: { count: 2, withheld: ['tag'] } },
    ]);
  });
});
