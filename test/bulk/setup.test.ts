import { UseGuards, UsePipes, ValidationPipe } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { type BulkJob, InvalidInputException, Queuety, QueuetyJob } from 'queuety';
import { QueuetyTester, QueuetyTestingModule } from 'queuety/testing';
import { expect, it, onTestFinished } from 'vitest';
import { boot, handler } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { tracker, tracks } from './bulk-handler.js';

const bulk = { size: 2, wait: '1m' };

const decorated = (decorator: ClassDecorator) => {
  const { Track } = tracker({ bulk });
  decorator(Track);
  return Track;
};

onSqlite('A bulk handler', (database) => {
  it.for([
    ['no size', tracker({ bulk: {} }).Track, /bulk\.size/],
    ['too large a size', tracker({ bulk: { size: 10_001 } }).Track, /bulk\.size must be at most 10000/],
    [
      'a key that is no function',
      tracker({ bulk: { size: 2, by: 'tenant' } }).Track,
      /bulk\.by must be a function/,
    ],
    [
      'orderedBy',
      tracker({ bulk, orderedBy: 'key' }).Track,
      /cannot be combined with orderedBy.*Remove orderedBy/,
    ],
    ['isolate', tracker({ bulk, isolate: true }).Track, /cannot be combined with isolate.*Remove isolate/],
    ['no bulk option', tracker({}).Track, /has handleBulk\(\), but no bulk option/],
    ['no handleBulk', handler('track', () => {}, { bulk }), /has the option bulk, but no handleBulk/],
    ['a pipe', decorated(UsePipes(ValidationPipe)), /Give its config a schema instead/],
    ['a guard', decorated(UseGuards({ canActivate: () => true })), /@UseGuards, which does not apply/],
  ] as const)('with %s stops the boot', async ([, Track, message]) => {
    await expect(boot(database, { providers: [Track] })).rejects.toThrow(message);
  });

  it('refuses a dispatch with an order key, also from an app that lacks the handler', async () => {
    const { queuety } = await boot(database, { providers: [tracker({ bulk }).Track] });
    await queuety.flush();
    for (const app of [queuety, (await boot(database)).queuety]) {
      await expect(app.dispatch('track', 1).orderedBy('key').id()).rejects.toThrow(InvalidInputException);
      await expect(app.batch(tracks([1], { orderedBy: 'key' }))).rejects.toThrow(
        /cannot be combined with orderedBy/,
      );
    }
    expect(await queuety.count()).toBe(0);
  });

  it('gets a call of one job from dispatchSync', async () => {
    const { Track } = tracker({ bulk }, ([job]) => {
      if (job.payload === 'fail') job.fail(new Error('Rejected'));
      if (job.payload === 'throw') throw new Error('Thrown');
      if (job.payload === 'result') job.complete(7);
    });
    const { queuety } = await boot(database, { providers: [Track] });
    expect(await queuety.dispatchSync('track', 'result')).toBe(7);
    expect(await queuety.dispatchSync('track', 'unmarked')).toBeUndefined();
    await expect(queuety.dispatchSync('track', 'fail')).rejects.toThrow('Rejected');
    await expect(queuety.dispatchSync('track', 'throw')).rejects.toThrow('Thrown');
  });

  it('may be a job class', async () => {
    const calls: unknown[] = [];
    @QueuetyJob('bulk_index_page', { bulk })
    class IndexPage {
      constructor(readonly page: number) {}
      handleBulk(jobs: BulkJob<{ page: number }>[]) {
        calls.push(jobs.map(({ payload }) => payload.page));
      }
    }
    const { queuety } = await boot(database);
    for (const page of [1, 2]) await queuety.dispatch(new IndexPage(page));
    await queuety.flush();
    expect(calls).toEqual([[1, 2]]);
  });
});

it("runs a bulk handler in the test kit, with each shard's jobs in calls of their own", async () => {
  const shards: string[] = [];
  const { calls, Track } = tracker({ bulk }, (_jobs, { shard }) => shards.push(shard));
  const module = await Test.createTestingModule({
    imports: [QueuetyTestingModule.forRoot({ shards: { eu: { schema: 'eu' } } })],
    providers: [Track],
  }).compile();
  onTestFinished(() => module.close());
  const [queuety, tester] = [module.get(Queuety), module.get(QueuetyTester)];
  await queuety.dispatch('track', 1);
  await queuety.shard('eu').batch(tracks([2, 3]));
  await tester.assertPushed(Track, (payload) => payload === 1);
  expect(await tester.drain()).toBe(2);
  await tester.advance('1m');
  expect(await tester.drain()).toBe(1);
  expect([calls, shards]).toEqual([
    [[2, 3], [1]],
    ['eu', 'default'],
  ]);
});
