import { UsePipes, ValidationPipe } from '@nestjs/common';
import { IsInt, Min, Validate } from 'class-validator';
import { QueuetyHandler } from 'queuety';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { boot } from '../support/app.js';
import { onEveryEngine, onSqlite } from '../support/engines.js';
import { bootFlow, countIn, fail } from './support.js';

const napping = async (context, note, payload) => {
  note(payload);
  await context.sleep('nap', '1h');
};

/** Runs a job up to its sleep, calls `meanwhile`, and runs it to its end. Returns the payload of each run. */
async function payloadsOf(database, config, payload, meanwhile = () => {}) {
  const { queuety, log, settles, advance, statusesOf } = await bootFlow(database, napping, { config });
  const id = await queuety.dispatch('flow', payload);
  await queuety.flush();
  meanwhile();
  advance('1h');
  await settles(id, { status: 'completed', payload });
  expect(await statusesOf(id)).toEqual(['nap completed']);
  return log as any[];
}

onEveryEngine('a payload that has passed its schema', (database) => {
  it('is not refused when the job wakes, and keeps its defaults and transforms, also for key functions', async () => {
    let [now, serial] = [0, 0];
    const keys = new Set();
    const schema = z.object({
      at: z.date().refine((at) => at.getTime() > now),
      key: z.number().default(() => ++serial),
      name: z.string().transform((name) => `${name} ${++serial}`),
    });
    const config = {
      schema,
      concurrencyLimit: 1,
      concurrencyGroup: ({ key }) => (keys.add(key), `key ${key}`),
    };
    const [first, second] = await payloadsOf(database, config, { at: new Date(5), name: 'Ann' }, () => {
      now = 6;
      keys.clear();
    });
    expect(second).toEqual(first);
    expect([...keys]).toEqual([first.key]);
  });

  it('is not refused at a retry, uses up its attempts, and leaves no row when the job is deleted', async () => {
    let isFresh = true;
    const body = (_context, note, payload) => (note(payload), (isFresh = false), fail());
    const config = { schema: z.number().refine(() => isFresh) };
    const { queuety, log, settles } = await bootFlow(database, body, { config });
    const id = await queuety.dispatch('flow', 7);
    await settles(id, { status: 'buried', attempts: 3, lastError: { message: 'No.' } });
    expect(log).toEqual([7, 7, 7]);
    await queuety.delete(id);
    expect(await countIn(database, 'steps')).toBe(0);
  });
});

onSqlite('the payload of a later run', (database) => {
  it('is what an asynchronous schema gave the first run', async () => {
    let serial = 0;
    const schema = z.number().transform(async (n) => n + ++serial);
    const [first, second] = await payloadsOf(database, { schema }, 100);
    expect(second).toBe(first);
  });

  it('has the instances that a transform makes, with the data of the first run', async () => {
    let serial = 0;
    class Money {
      serial = ++serial;
    }
    const schema = z.object({
      url: z.string().transform((url) => new URL(url)),
      prices: z.array(z.number().transform(() => new Money())),
      at: z.date().default(() => new Date(++serial)),
    });
    const [first, second] = await payloadsOf(
      database,
      { schema },
      { url: 'https://example.com/', prices: [1] },
    );
    expect(second).toStrictEqual(first);
  });

  it.each([
    ['a release', (context) => context.release(0)],
    ['a timeout', () => new Promise(() => {})],
  ])('is not refused after %s, if the schema has only checked it', async (_name, end) => {
    let isFresh = true;
    const body = (context) => (isFresh ? ((isFresh = false), end(context)) : 'again');
    const config = { schema: z.number().refine(() => isFresh), timeout: 0.4 };
    const { queuety, settles } = await bootFlow(database, body, { config });
    await settles(await queuety.dispatch('flow', 7), { status: 'completed', result: 'again' });
  });

  it('is parsed anew if it cannot be stored', async () => {
    const [, second] = await payloadsOf(
      database,
      { schema: z.string().transform((text) => new RegExp(text)) },
      'a+',
    );
    expect(second).toEqual(/a+/);
  });

  it('is the new payload of a released job that debounce has changed', async () => {
    const body = (context, note, payload) => note(payload) === 10 && context.release('1m');
    const config = { schema: z.number().transform((n) => n * 10) };
    const { queuety, log, advance } = await bootFlow(database, body, { config });
    for (const n of [1, 2]) {
      await queuety.dispatch('flow', n).debounce('key', '1m');
      advance('1m');
      await queuety.flush();
    }
    expect(log).toEqual([10, 20]);
  });

  it.each([
    ['still pass it', true],
    ['would now refuse it', false],
  ])('is the DTO of the first run, if the pipes %s', async (_name, passesLater) => {
    let [isValid, serial] = [true, 0];
    class IsStillValid {
      validate = () => isValid;
    }
    class Reminder {
      @Validate(IsStillValid) text: string;
      @IsInt() @Min(1) serial: number = ++serial;
    }
    const seen: Reminder[] = [];
    @QueuetyHandler('remind')
    class Remind {
      @UsePipes(new ValidationPipe({ transform: true }))
      async handle(reminder: Reminder, context) {
        seen.push(reminder);
        await context.sleep('nap', '1h');
      }
    }
    const { queuety, advance } = await boot(database, { providers: [Remind] });
    const id = await queuety.dispatch('remind', { text: 'Call' });
    await queuety.flush();
    isValid = passesLater;
    advance('1h');
    await queuety.flush();
    expect(await queuety.find(id)).toMatchObject({ status: 'completed' });
    expect(seen[1]).toStrictEqual(seen[0]);
  });
});
