import { expect, it } from 'vitest';
import { keyed, NEW, OLD } from '../encryption/support.js';
import { newDatabase } from '../shards/support.js';
import { boot } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { appFile, failure, json, run } from './support.js';

onSqlite('the command line', (database) => {
  const withKeys = (...keys: string[]) => ({
    url: database.url,
    env: { QUEUETY_ENCRYPTION_KEYS: keys.join(', ') },
  });

  it('rotates a key, after which the new key alone reads the jobs', async () => {
    const { queuety, close } = await boot(database, keyed(OLD));
    const id = await queuety.dispatch('mail', { to: 'ann@example.com' });
    await close();
    expect(await json(withKeys(NEW, OLD), 'rekey')).toEqual({ rewritten: 1, unreadable: 0, isDone: true });
    expect(await json(withKeys(NEW), 'inspect', id)).toMatchObject({ payload: { to: 'ann@example.com' } });
  });

  it('records a rekey in the audit of each shard, and one that is refused as failed', async () => {
    const { url } = await newDatabase('sqlite');
    const { queuety } = await boot(database, { ...keyed(OLD), shards: { eu: { database: url } } });
    const shards = [queuety, queuety.shard('eu')];
    for (const shard of shards) await shard.dispatch('mail', 'secret');
    const rekey = (...keys: string[]) => {
      const { env, ...setting } = withKeys(...keys);
      return run({ ...setting, env: { ...env, EU_URL: url } }, 'rekey', '--module', appFile('tagged.mjs'));
    };
    expect(await rekey()).toEqual(failure(1, 'rekey needs keys'));
    expect((await rekey(NEW, OLD)).stdout).toContain('Rows rewritten: 2.');

    for (const shard of shards) {
      const { items } = await shard.audit();
      expect(items.map(({ source, action, outcome, details }) => [source, action, outcome, details])).toEqual(
        [
          ['cli', 'rekey', 'done', {}],
          ['cli', 'rekey', 'failed', {}],
        ],
      );
    }
  });

  it('shows no data without the keys, and refuses to store any', async () => {
    const id = await (await boot(database, keyed(OLD))).queuety.dispatch('mail', 'secret');
    expect((await run(database, 'inspect', id)).stdout).toContain('a key that this process does not have');
    expect(await run(database, 'dispatch', 'mail')).toEqual(failure(1, 'QUEUETY_ENCRYPTION_KEYS'));
  });
});
