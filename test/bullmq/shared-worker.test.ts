import { Queue, Worker } from 'queuety/bullmq';
import { expect, it, onTestFinished } from 'vitest';
import { countIn } from '../steps/support.js';
import { boot, eventually, handler, latch } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';

const options = { connection: {} };

function work(queue: string, processor, more = {}) {
  const worker = new Worker(queue, processor, { ...options, ...more });
  onTestFinished(() => worker.close(true));
  return worker;
}

const run = async (queue: string, name = 'send') =>
  (await new Queue(queue, options).add(name, {})).waitUntilFinished(undefined);

onEveryEngine("an app's workers", (database) => {
  it('share one Queuety worker, in which each closes and pauses by itself', async () => {
    const { queuety } = await boot(database);
    const [started, finish] = [latch(), latch()];
    const slow = work('slow', () => (started.open(), finish.opened));
    const [paused, other] = ['paused', 'other'].map((queue) => work(queue, async () => queue));
    await new Queue('slow', options).addBulk([1, 2].map((data) => ({ name: 'send', data })));
    await started.opened;
    expect(await countIn(database, 'workers')).toBe(1);

    await paused.pause();
    const [closed, held] = [slow.close().then(() => queuety.stats('slow')), run('paused')];
    expect(await run('other')).toBe('other');
    finish.open();
    expect(await closed).toMatchObject({ completed: 1, processing: 0, pending: 1 });
    expect(await queuety.stats('paused')).toMatchObject({ pending: 1 });
    await paused.resume();
    expect(await held).toBe('paused');

    await Promise.all([paused.close(), other.close()]);
    expect(await countIn(database, 'workers')).toBe(0);
  });

  it("keep a handler from another queue's stored jobs of the same name", async () => {
    const { id } = await boot(database).then(() => new Queue('sms', options).add('send', {}));
    const { queuety } = await boot(database, {
      providers: [handler('send', () => 'handler', { queue: 'mail' })],
    });
    for (const queue of ['mail', 'sms']) work(queue, async () => queue);
    expect([await run('mail'), await run('sms'), await queuety.result(Number(id))]).toEqual([
      'handler',
      'sms',
      'sms',
    ]);
    await eventually(async () => expect(await countIn(database, 'workers')).toBe(2));
  });
});
