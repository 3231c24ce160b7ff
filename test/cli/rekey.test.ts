import { expect, it } from 'vitest';
import { keyed, NEW, OLD } from '../encryption/support.js';
import { boot } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { failure, json, run } from './support.js';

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

  it('shows no data without the keys, and refuses to store any', async () => {
    const id = await (await boot(database, keyed(OLD))).queuety.dispatch('mail', 'secret');
    expect((await run(database, 'inspect', id)).stdout).toContain('a key that this process does not have');
    expect(await run(database, 'dispatch', 'mail')).toEqual(failure(1, 'QUEUETY_ENCRYPTION_KEYS'));
  });
});
