import { defineEvent } from 'queuety';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { boot, handler } from '../support/app.js';
import { onSqlite } from '../support/engines.js';

const schema = z.object({ by: z.number(), note: z.string().default('none') });
const Approved = defineEvent('approved', { schema });
const Rejected = defineEvent('rejected', {
  schema: z.string().transform(async (text) => text.toUpperCase()),
});

onSqlite("an event's contract", (database) => {
  async function start(handle) {
    const { queuety, advance } = await boot(database, { providers: [handler('flow', handle)] });
    const id = await queuety.dispatch('flow');
    await queuety.flush();
    const end = async () => {
      await queuety.flush();
      return (await queuety.find(id))!;
    };
    return { queuety, advance, id, end };
  }

  test('gives send and waitFor its name, and the handler the parsed data, also in a replay', async () => {
    const { queuety, advance, id, end } = await start(async (_payload, context) => [
      await context.waitFor(Approved),
      await context.waitFor('answer', { event: [Approved, Rejected, 'other'] }),
      await context.waitFor('late', { event: Approved, timeout: '1h' }),
    ]);
    await queuety.send(id, Approved, { by: 7 });
    await end();
    await queuety.send(id, Rejected, 'no');
    await end();
    advance('1h');
    expect((await end()).result).toEqual([
      { event: 'approved', data: { by: 7, note: 'none' } },
      { event: 'rejected', data: 'NO' },
      null,
    ]);
  });

  test('makes send refuse bad data, and store nothing', async () => {
    const { queuety, id, end } = await start((_payload, context) => context.waitFor(Approved));
    await expect(queuety.send(id, Approved, { by: 'me' })).rejects.toThrow('refuses payload.by');
    await expect(queuety.send(id, Rejected, 1)).rejects.toThrow('The schema of rejected refuses');
    expect(await end()).toMatchObject({ status: 'pending', waitingFor: 'event' });
  });

  test('is not applied to data that is sent by name', async () => {
    const { queuety, id, end } = await start((_payload, context) => context.waitFor(Approved));
    await queuety.send(id, 'approved', { by: 'me' });
    expect((await end()).result).toEqual({ event: 'approved', data: { by: 'me' } });
  });
});

test('defineEvent throws for a bad name or schema', () => {
  expect(() => defineEvent('')).toThrow("An event's name must be text");
  expect(() => defineEvent('paid', { schema: {} })).toThrow(
    'defineEvent("paid").schema must be a Standard Schema',
  );
});
