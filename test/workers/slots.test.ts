import { expect, it } from 'vitest';
import { holder, jobsOf, range, WORKER } from '../limits/support.js';
import { boot, eventually, handler } from '../support/app.js';
import { onEveryEngine, onSqlite } from '../support/engines.js';

const on = (queue: string, count: number, extras = {}) =>
  jobsOf(
    'work',
    range(count).map((n) => `${queue}${n}`),
    { queue, ...extras },
  );

const hasRunning = ({ started }, ...names: string[]) =>
  eventually(() => expect(started.toSorted()).toEqual(names));

onEveryEngine('a concurrency for each queue', (database) => {
  it.for([
    ['no limit', {}],
    ['a limit', { concurrencyGroup: 'all', concurrencyLimit: 100 }],
    ['a fair key', { fairBy: 'tenant' }],
  ] as const)(
    'gives a queue its own slots, and the other queues the rest, for jobs with %s',
    async ([, extras]) => {
      const work = holder('work');
      const worker = { ...WORKER, concurrency: { video: 2, mail: 1, '*': 1 } };
      const { queuety } = await boot(database, { providers: [work.provider], worker });
      await queuety.batch([...on('video', 30, extras), ...on('mail', 2, extras), ...on('a', 1, extras)]);
      await hasRunning(work, 'a0', 'mail0', 'video0', 'video1');
      await queuety.batch(on('b', 1, extras));

      work.end('mail0');
      await hasRunning(work, 'a0', 'mail0', 'mail1', 'video0', 'video1');
      work.end('a0');
      work.end('video1');
      await hasRunning(work, 'a0', 'b0', 'mail0', 'mail1', 'video0', 'video1', 'video2');
    },
  );
});

onSqlite('queuety.work()', (database) => {
  it('stops one queue with a concurrency of 0, and tells when its jobs have ended', async () => {
    const work = holder('work');
    const { queuety } = await boot(database, { providers: [work.provider] });
    await queuety.batch([...on('a', 2), ...on('b', 2)]);
    const worker = queuety.work({ concurrency: { a: 1, b: 1 } });
    await hasRunning(work, 'a0', 'b0');

    worker.setConcurrency({ a: 0, b: 1 });
    const idle = worker.idle('a').then(() => queuety.stats('a'));
    work.end('b0');
    await hasRunning(work, 'a0', 'b0', 'b1');
    work.end('a0');
    expect(await idle).toMatchObject({ completed: 1, processing: 0, pending: 1 });
    work.end('b1');
  });

  it('starts a worker whose concurrency can change, and closes it without the app', async () => {
    const work = holder('work');
    const { queuety } = await boot(database, { providers: [work.provider] });
    await queuety.batch(on('a', 5));
    const worker = queuety.work({ concurrency: 1 });
    await hasRunning(work, 'a0');

    worker.setConcurrency({ a: 3 });
    await hasRunning(work, 'a0', 'a1', 'a2');
    worker.setConcurrency(2);
    work.end('a0');
    await eventually(async () =>
      expect(await queuety.stats()).toMatchObject({ completed: 1, processing: 2 }),
    );
    work.end('a1');
    await hasRunning(work, 'a0', 'a1', 'a2', 'a3');

    const closed = worker.close();
    work.end('a2');
    work.end('a3');
    await Promise.all([closed, worker.close()]);
    expect(await queuety.stats()).toMatchObject({ completed: 4, processing: 0, pending: 1 });
  });

  it('shares 10 slots among the queues that a concurrency does not name', async () => {
    const work = holder('work');
    const { queuety, logs } = await boot(database, { providers: [work.provider] });
    await queuety.batch([...on('a', 6), ...on('b', 6), ...on('video', 3)]);
    queuety.work({ ...WORKER, concurrency: ' video = 2, ' as never });

    await eventually(async () => expect(await queuety.stats()).toMatchObject({ processing: 12 }));
    expect(await queuety.stats('video')).toMatchObject({ processing: 2 });
    expect(logs.join()).toContain('2 of video and 10 of the other queues at a time');
  });

  it.for([['video=2 mail=3'], ['video=2; mail=3'], [new Map(Object.entries({ video: 2, mail: 3 }))]])(
    'reads the concurrency %o',
    async ([concurrency]) => {
      const { queuety, logs } = await boot(database, { providers: [handler('work')] });
      queuety.work({ concurrency } as never);
      await eventually(() =>
        expect(logs.join()).toContain('2 of video, 3 of mail and 10 of the other queues'),
      );
    },
  );

  it('is drained when the app closes', async () => {
    const work = holder('work');
    const { queuety, close } = await boot(database, { providers: [work.provider] });
    queuety.work();
    await queuety.batch(on('a', 1));
    await hasRunning(work, 'a0');
    const closed = close();
    work.end('a0');
    await closed;

    expect(await database.query('SELECT id FROM queuety_workers')).toEqual([]);
    expect(await (await boot(database)).queuety.stats()).toMatchObject({ completed: 1 });
    expect(() => queuety.work()).toThrow('The app is closing');
  });

  it.for([
    [{ concurrency: { video: 0 } }, 'work.concurrency.video must be a whole number'],
    [{ concurrency: [2] }, 'work.concurrency must be an object'],
    [{ concurrency: 'video=2,video=3' }, 'names video once'],
    [{ concurrency: 'video:2' }, 'a list such as video=2,email=50'],
    [{ queues: ['mail'], concurrency: { video: 2 } }, '"video", which is not among the worker\'s queues'],
    [{ workers: 2 }, 'only runWorker can do'],
  ] as const)('refuses %j', async ([options, message]) => {
    const { queuety } = await boot(database, { providers: [handler('work')] });
    expect(() => queuety.work(options as never)).toThrow(message);
  });
});
