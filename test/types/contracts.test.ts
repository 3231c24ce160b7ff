import { beforeAll, describe, expect, test } from 'vitest';
import { compile } from './compile.js';

const LONGEST_ERROR = 700;

/** What each case may use. `same<T>()(value)` compiles only if the value's type is exactly `T`. */
const PRELUDE = `
import { type Observable } from 'rxjs';
import { z } from 'zod';
import {
  type BulkJob, defineEvent, defineJob, Dispatchable, Job, JobBuried, type JobContext, type JobItem,
  type PayloadOf, Queuety, QueuetyHandler, QueuetyJob, QueuetySchedule,
} from 'queuety';
import { QueuetyTester } from 'queuety/testing';

declare const queuety: Queuety, context: JobContext, tester: QueuetyTester, ids: number[];
type Equal<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function same<T>(): <V>(value: V, ...differs: Equal<T, V> extends true ? [] : [never]) => void;

const schema = z.object({ orderId: z.number(), locale: z.string().default('en') });
const Receipt = defineJob('receipt', { schema });
const Render = defineJob<{ id: number }, { url: string }>('render');
const Paint = defineJob<{ colour: 'red' | 'blue' }, number>('paint');
const Tick = defineJob<void>('tick');
const Done = defineJob<{ batchId: number; user: string }>('done');
const Paid = defineEvent<{ orderId: number }>('paid');
const Refunded = defineEvent('refunded', { schema });
const Closed = defineEvent<void>('closed');

class Resize { async handle(payload: { width: number }) { return { bytes: 1 }; } }
class Track { handleBulk(jobs: BulkJob<{ id: number }>[]) {} }
class Import extends Dispatchable(Job) { constructor(readonly file: string) { super(); } handle() { return 7; } }
class Money { cents = 1; at = new Date(); format() { return ''; } }
`;

const NOT_A_NUMBER = "Type 'string' is not assignable to type 'number'";

/** For each subject, the code that must compile, and the code that must not, with a part of its error. */
const CASES: Record<string, { right: string[]; wrong: [code: string, error: string][] }> = {
  dispatch: {
    right: [
      'same<{ url: string }>()(await queuety.dispatch(Render, { id: 1 }).result())',
      'same<{ bytes: number }>()(await queuety.dispatch(Resize, { width: 1 }).result())',
      "same<number>()(await queuety.dispatch(new Import('a')).result())",
      "same<unknown>()(await queuety.dispatch('any', { any: 1 }).backoff('linear').timeout('1m').result())",
      'same<{ url: string }>()(await queuety.dispatchSync(Render, { id: 1 }))',
      "queuety.dispatch(Receipt, { orderId: 1 }); queuety.dispatch(Tick); queuety.dispatch('any')",
      'queuety.dispatch(Track, { id: 1 })',
      "queuety.dispatch(defineJob('loose'), { any: 1 }); queuety.dispatch(defineJob('loose'))",
      "<P, R>(job: import('queuety').JobContract<P, R>, payload: P) => queuety.dispatch(job, payload)",
      '<K extends "a" | "b">(name: K, payload: { a: 1; b: 2 }[K]) => queuety.dispatch(name, payload)',
      '<J extends Job>(job: J) => queuety.dispatch(job)',
      "same<{ url: string }>()(await queuety.result({ handler: Render, key: 'a' }))",
      'same<number>()(await queuety.result<number>(1)); const stated: number = await queuety.result(1)',
      "queuety.copy({ handler: Render, key: 'a' }, { payload: { id: 2 } }); queuety.copy(1, { payload: 'any' })",
      'tester.assertPushed(Render, ({ id }) => id > 1); tester.assertPushed(Resize, (p) => p.width)',
      'queuety.setLimit({ rate: Render }, 1); queuety.rateLimiter().isLimited(Render)',
    ],
    wrong: [
      ["queuety.dispatch(Render, { id: '1' })", NOT_A_NUMBER],
      ["queuety.dispatch(Receipt, { orderId: '1' })", NOT_A_NUMBER],
      ["queuety.dispatch(Resize, { width: '1' })", NOT_A_NUMBER],
      ["queuety.dispatch(Track, { id: '1' })", NOT_A_NUMBER],
      ["queuety.dispatchSync(Render, { id: '1' })", NOT_A_NUMBER],
      ['queuety.dispatch(Render, { id: 1, size: 2 })', "'size' does not exist"],
      ['queuety.dispatch(Render)', 'This job needs a payload'],
      ['(await queuety.dispatch(Render, { id: 1 }).result()).path', "'path' does not exist"],
      ["queuety.copy({ handler: Render, key: 'a' }, { payload: { id: '2' } })", NOT_A_NUMBER],
      ['tester.assertPushed(Render, (p) => p.size)', "'size' does not exist"],
    ],
  },
  lists: {
    right: [
      "queuety.batch([{ handler: Render, payload: { id: 1 } }, { handler: Paint, payload: { colour: 'red' } }, { handler: Tick }, { handler: 'any', payload: 1 }, new Import('a')])",
      "queuety.batch(ids.map(() => ({ handler: Paint, payload: { colour: 'red' } })))",
      "queuety.batch(ids.map(() => ({ handler: 'any', rateLimit: [5, '1m'], backoff: 'linear' })))",
      'queuety.chain([...ids.map((id) => ({ handler: Render, payload: { id } })), { handler: Tick }])',
      'const items: JobItem[] = [{ handler: Render }]; queuety.batch(items); queuety.batch([])',
      '<J extends Job>(jobs: J[]) => queuety.batch(jobs)',
      '<K extends string>(handler: K, all: number[]) => queuety.batch(all.map((payload) => ({ handler, payload })))',
      "<P>(handler: import('queuety').JobContract<P>, payload: P) => queuety.batch([{ handler, payload }])",
      "queuety.createBatch([]).onSuccess(Done, { user: 'a' }).onFailure('any', { a: 1 }).onFinish(Import).onFinish(Tick).onFinish(new Import('a'))",
      "queuety.schedule('s', { handler: Render, every: '1h', payload: { id: 1 }, tags: ['a'] })",
      "queuety.schedule('s', { handler: Tick, every: '1h' }); queuety.schedule('s', { handler: 'any', every: '1h' })",
      "queuety.schedule('s', { handler: Import, every: '1h', payload: { file: 'a' } })",
    ],
    wrong: [
      ["queuety.batch([{ handler: Tick }, { handler: Render, payload: { id: '1' } }])", NOT_A_NUMBER],
      [
        "queuety.batch([{ handler: Render, payload: { colour: 'red' } }, { handler: Paint, payload: { colour: 'red' } }])",
        "'colour' does not exist",
      ],
      ['queuety.batch([{ handler: Render }])', "'payload' is missing"],
      ["queuety.batch([{ handler: 'any', quene: 'a' }])", "'quene' does not exist"],
      ['queuety.batch(ids.map((id) => ({ handler: Render, payload: { id: String(id) } })))', NOT_A_NUMBER],
      ["queuety.chain([{ handler: Resize, payload: { width: '1' } }])", NOT_A_NUMBER],
      ["Import.withChain([{ handler: Render, payload: { id: '1' } }])", NOT_A_NUMBER],
      ["queuety.createBatch([{ handler: Render, payload: { id: '1' } }])", NOT_A_NUMBER],
      ['queuety.createBatch([]).onSuccess(Done, { user: 1 })', "'number' is not assignable to type 'string'"],
      ['queuety.createBatch([]).onSuccess(Done)', 'Expected 2 arguments'],
      ["queuety.schedule('s', { handler: Render, every: '1h', payload: { id: '1' } })", NOT_A_NUMBER],
      ["queuety.schedule('s', { handler: Render, every: '1h' })", "'payload' is missing"],
    ],
  },
  steps: {
    right: [
      "same<{ url: string }>()(await context.child('c', { handler: Render, payload: { id: 1 } }))",
      "same<number>()(await context.child('c', new Import('a')))",
      "same<string>()(await context.child<string>('c', { handler: 'any' })); const stated: string = await context.child('c', { handler: 'any' })",
      "same<[{ url: string }, number]>()(await context.children('c', [{ handler: Render, payload: { id: 1 } }, new Import('a')]))",
      "same<{ url: string }[]>()(await context.children('c', ids.map((id) => ({ handler: Render, payload: { id } }))))",
      "same<string[]>()(await context.children<string>('c', [{ handler: 'any' }]))",
      "const stated: string[] = await context.children('c', ids.map(() => ({ handler: 'any' })))",
      "same<{ cents: number; at: Date }>()(await context.step('s', () => new Money()))",
      "same<{ all: Map<string, Date>; n: number | null }>()(await context.step('s', async () => ({ all: new Map<string, Date>(), n: 1 as number | null })))",
      "same<string>()(await context.step('s', () => new URL('https://example.com')))",
      "same<void>()(await context.step('s', async () => {})); same<boolean>()(await context.step('s', () => ids.length > 0))",
      "type Json = string | Json[] | { [key: string]: Json }; const json: Json = await context.step('s', () => '' as Json)",
      'same<string | undefined>()(context.event)',
    ],
    wrong: [
      ["context.child('c', { handler: Render, payload: { id: '1' } })", NOT_A_NUMBER],
      ["context.children('c', [{ handler: Resize, payload: { width: '1' } }])", NOT_A_NUMBER],
      [
        "const url: number = await context.child('c', { handler: Render, payload: { id: 1 } })",
        "not assignable to type 'number'",
      ],
      ["(await context.step('s', () => new Money())).format()", "'format' does not exist"],
      [
        "(await context.step('s', () => ({ all: [new Money()] }))).all[0].format()",
        "'format' does not exist",
      ],
      [
        "(await context.child('c', { handler: defineJob<void, Money>('m') })).format()",
        "'format' does not exist",
      ],
    ],
  },
  events: {
    right: [
      "queuety.publish(Paid, { orderId: 1 }, { id: 'a' }); queuety.publish(Refunded, { orderId: 1 }); queuety.publish(Closed); queuety.publish('any'); queuety.publish('any', 1)",
      "queuety.send(1, Paid, { orderId: 1 }); queuety.send({ handler: Render, key: 1 }, Closed); queuety.send(1, 'any'); queuety.send(1, 'any', 1)",
      'same<{ orderId: number }>()((await context.waitFor(Paid))!.data)',
      "same<string>()((await context.waitFor('w', { event: Refunded, timeout: '1d' }))!.data.locale)",
      "same<{ orderId: number } | void>()((await context.waitFor('w', { event: [Paid, Closed] }))!.data)",
      "same<number>()((await context.waitFor<number>('w', { event: ['a', 'b'] }))!.data); same<unknown>()((await context.waitFor('w'))!.data)",
      "@QueuetyHandler('h', { on: [Paid, Refunded], orderedBy: (e) => e.orderId }) class H { handle(event: { orderId: number }) {} }",
      "@QueuetyHandler('h', { on: JobBuried }) class H { handle(event: PayloadOf<typeof JobBuried>) { event.error.message; } }",
      "@QueuetyHandler('h', { on: 'any' }) class H { handle(event: { any: 1 }) {} }",
      "defineJob('j', { schema, on: Paid }); @QueuetyHandler(Receipt, { on: Paid }) class H { handle() {} }",
    ],
    wrong: [
      ["queuety.publish(Paid, { orderId: '1' })", NOT_A_NUMBER],
      ['queuety.publish(Paid)', 'This event needs data'],
      ["queuety.send(1, Refunded, { orderId: '1' })", NOT_A_NUMBER],
      ['queuety.send(1, Paid)', 'This event needs data'],
      ['queuety.publish(Render, { id: 1 })', "'JobContract"],
      ['(await context.waitFor(Paid))!.data.userId', "'userId' does not exist"],
      [
        "@QueuetyHandler('h', { on: Paid }) class H { handle(event: { orderId: string }) {} }",
        'must take this payload',
      ],
      [
        "@QueuetyHandler('h', { on: [Paid, Refunded] }) class H { handle(event: { locale: string }) {} }",
        'must take this payload',
      ],
      [
        '@QueuetyHandler(Render, { on: Paid }) class H { handle() { return { url: "" }; } }',
        "'id' is missing",
      ],
      ["defineJob<{ id: number }>('j', { on: Paid })", "'id' is missing"],
    ],
  },
  'key functions': {
    right: [
      "defineJob('j', { schema, orderedBy: (p) => p.orderId, fairBy: (p) => p.locale, tags: (p) => [p.locale], concurrencyGroup: (p) => p.locale, rateLimit: { max: 1, window: '1s', key: (p) => p.orderId } })",
      "defineJob<{ id: number }>('j', { bulk: { size: 5, by: (p) => p.id }, retention: '1d' })",
      "@QueuetyHandler('h', { orderedBy: (p) => p.any }) class H { handle(payload: { any: 1 }) {} }",
      "@QueuetyHandler('h', { orderedBy: (p: { any: 1 }) => p.any }) class H { handle(payload: { any: 1 }) {} }",
    ],
    wrong: [
      ["defineJob('j', { schema, orderedBy: (p) => p.size })", "'size' does not exist"],
      ["defineJob('j', { schema, orderedBy: (p) => p })", 'not assignable'],
      ["defineJob<{ id: number }>('j', { fairBy: (p) => p.size })", "'size' does not exist"],
      ["defineJob('j', { schema, tags: (p) => [p.size] })", "'size' does not exist"],
      ["defineJob('j', { schema, concurrencyGroup: (p) => p.size })", "'size' does not exist"],
      [
        "defineJob('j', { schema, rateLimit: { max: 1, window: '1s', key: (p) => p.size } })",
        "'size' does not exist",
      ],
      ["defineJob('j', { schema, bulk: { size: 5, by: (p) => p.size } })", "'size' does not exist"],
      [
        '@QueuetyHandler(Receipt, { fairBy: (p) => p.size }) class H { handle() {} }',
        "'size' does not exist",
      ],
      [
        "@QueuetyHandler('h', { schema, fairBy: (p) => p.size }) class H { handle() {} }",
        "'size' does not exist",
      ],
      [
        "@QueuetyHandler('h', { on: Paid, fairBy: (p) => p.size }) class H { handle() {} }",
        "'size' does not exist",
      ],
      ["queuety.register('h', (p: { id: number }) => 1, { fairBy: (p) => p.size })", "'size' does not exist"],
      ["queuety.register('h', Resize, { fairBy: (p) => p.size })", "'size' does not exist"],
    ],
  },
  handlers: {
    right: [
      '@QueuetyHandler(Receipt) class H { handle(payload: PayloadOf<typeof Receipt>) { same<string>()(payload.locale); } }',
      "@QueuetyHandler(Render, { timeout: '1m' }) class H { constructor(private q: Queuety) {} async handle({ id }: { id: number }, c: JobContext) { return id ? { url: '' } : c.release(); } }",
      '@QueuetyHandler(Render) class H { handle(): Observable<{ url: string }> { throw 1; } }',
      '@QueuetyHandler(Tick) class H { async handle() {} }',
      '@QueuetyHandler(Render, { bulk: { size: 5 } }) class H { handleBulk(jobs: BulkJob<{ id: number }, { url: string }>[]) {} }',
      "@QueuetyHandler('h', { schema, bulk: { size: 5 } }) class H { handleBulk(jobs: BulkJob<{ orderId: number }>[]) {} }",
      "class H { @QueuetyHandler(Render) render(p: { id: number }) { return { url: '' }; } @QueuetyHandler('any') @QueuetySchedule({ every: '1h' }) any() {} }",
      'class H { @QueuetyHandler(Receipt, { bulk: { size: 5 } }) many(jobs: BulkJob<{ orderId: number }>[]) {} }',
      'queuety.register(Render, async ({ id }, c) => ({ url: id.toFixed() + c.attempt })); queuety.unregister(Render)',
      "queuety.register('h', (p, c) => p.any + c.id); queuety.register('h', Resize); queuety.register('h', Track, { bulk: { size: 5 } })",
      "const Check = defineJob<void, { state: 'ok' }>('j'); queuety.register(Check, () => ({ state: 'ok' })); queuety.register(Check, async () => ({ state: 'ok' }))",
      "queuety.register('h', () => {}); queuety.register('h', async (): Promise<unknown> => 1); queuety.register('h', (): unknown => 1)",
      "queuety.register('h', (p) => same<string>()(p.locale), { schema })",
    ],
    wrong: [
      [
        '@QueuetyHandler(Receipt) class H { handle(payload: { orderId: string }) {} }',
        'must take this payload',
      ],
      [
        '@QueuetyHandler(Receipt) class H { handle(payload: { orderId: number; size: 1 }) {} }',
        'must take this payload',
      ],
      [
        '@QueuetyHandler(Render) class H { async handle() { return { url: 1 }; } }',
        'must return this result',
      ],
      ['@QueuetyHandler(Render) class H { handle() {} }', 'must return this result'],
      ['@QueuetyHandler(Render) class H { run() {} }', 'must have a handle() method'],
      [
        'class H { @QueuetyHandler(Receipt, { bulk: { size: 5 } }) one(payload: { orderId: number }) {} }',
        'must take a list of BulkJob',
      ],
      [
        "class H { @QueuetyHandler('h', { bulk: { size: 5, by: (p) => p.id } }) one(payload: { id: number }) {} }",
        'must take a list of BulkJob',
      ],
      [
        '@QueuetyHandler(Render) class H { handleBulk(jobs: BulkJob<{ id: string }>[]) {} }',
        'must take this payload',
      ],
      ['class H { @QueuetyHandler(Receipt) run(payload: { orderId: string }) {} }', 'must take this payload'],
      ['class H { @QueuetyHandler(Paint) run() { return "red"; } }', 'must return this result'],
      ['queuety.register(Render, ({ id }) => ({ url: id }))', 'must return this result'],
      ['queuety.register(Render, async ({ id }) => ({ url: id }))', 'must return this result'],
      ['queuety.register(Render, (p) => ({ url: p.size }))', "'size' does not exist"],
      ['queuety.register(Render, Resize)', 'must take this payload'],
    ],
  },
};

const snippets = Object.values(CASES).flatMap(({ right, wrong }) => [
  ...right,
  ...wrong.map(([code]) => code),
]);
let errorsOf: (code: string) => string[];

beforeAll(() => {
  const { errorsIn } = compile(Object.fromEntries(snippets.map((code, at) => [at, PRELUDE + code])));
  errorsOf = (code) => errorsIn(String(snippets.indexOf(code)));
}, 120_000);

describe.each(Object.entries(CASES))('the types of %s', (_subject, { right, wrong }) => {
  test.each(right)('accept %s', (code) => {
    expect(errorsOf(code)).toEqual([]);
  });

  test.each(wrong)('refuse %s, with a short error', (code, error) => {
    const errors = errorsOf(code);
    expect(errors).toEqual([expect.stringContaining(error)]);
    expect(errors[0]!.length, errors[0]).toBeLessThan(LONGEST_ERROR);
  });
});
