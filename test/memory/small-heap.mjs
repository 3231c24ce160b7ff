// Does one piece of work on large jobs, and prints what came of it. The test gives it a heap smaller than the jobs.
import { NestFactory } from '@nestjs/core';
import { Job, Queuety, QueuetyHandler, QueuetyJob, QueuetyModule } from 'queuety';
import { lastValueFrom, map } from 'rxjs';

const [work, count] = [process.argv[2], Number(process.argv[3])];
const LARGE = 'x'.repeat(2_000_000);
const doubled = () => Array.from({ length: 40 }).reduce((d) => [d, d], 1);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

let hookCalls = 0;
const HANDLERS = {
  echo: async (payload, job) => (await job.progress(payload), payload),
  fail: () => Promise.reject(new Error('Down')),
  'doubled result': doubled,
  'doubled step': (_, job) => job.step('build', doubled),
  'doubled progress': (_, job) => job.progress(doubled()),
};
const providers = Object.entries(HANDLERS).map(([name, handle]) => {
  class Handler {
    handle(payload, job) {
      return handle(payload, job);
    }
    failed() {
      hookCalls++;
    }
  }
  QueuetyHandler(name, { maxAttempts: 1 })(Handler);
  return Handler;
});
class DoubledJob extends Job {
  data = doubled();
  handle() {}
}
QueuetyJob('doubled job')(DoubledJob);

const warnings = [];
const app = await NestFactory.createApplicationContext(
  { module: class AppModule {}, imports: [QueuetyModule.forRoot()], providers },
  { logger: { log() {}, warn: (line) => warnings.push(line), error() {} } },
);
const queuety = app.get(Queuety);

async function dispatchLarge(handler) {
  const ids = [];
  while (ids.length < count) ids.push(await queuety.dispatch(handler, LARGE));
  return ids;
}

const WORK = {
  async payloads() {
    const ids = await dispatchLarge('echo');
    await queuety.flush({ concurrency: 1 });
    const watches = ids.map((id) =>
      lastValueFrom(queuety.watch(id).pipe(map(({ progress }) => progress?.length))),
    );
    const watched = sum(await Promise.all(watches)) / LARGE.length;
    const lengths = ids.map((id) => queuety.result(id, { timeout: '5m' }).then(({ length }) => length));
    const results = sum(await Promise.all(lengths)) / LARGE.length;
    const listed = new Set();
    for (let cursor; cursor !== null;) {
      const page = await queuety.list({ limit: 1000, cursor });
      for (const { id, payload } of page.items) if (payload === LARGE) listed.add(id);
      cursor = page.nextCursor;
    }
    return {
      watched,
      results,
      listed: listed.size,
      purged: await queuety.purge({ status: 'completed', search: 'xxx' }),
    };
  },

  async hooks() {
    const ids = await dispatchLarge('fail');
    for (const id of ids) await queuety.bury(id);
    const failures = ids.map((id) => queuety.result(id).catch(({ job }) => job.payload.length));
    const refused = sum(await Promise.all(failures)) / LARGE.length;
    await queuety.flush({ concurrency: count });
    return { refused, hookCalls };
  },

  /** The test has stored the jobs, each with 25 long errors. */
  errors: async () => ({
    retried: await queuety.retryBuried(),
    cancelled: await queuety.cancelAll({ status: 'pending', queue: 'default' }),
    purged: await queuety.purge({ olderThan: 0 }),
  }),

  async batch() {
    await queuety.cancelBatch((await queuety.list({ limit: 1 })).items[0].batchId);
    return { cancelled: (await queuety.stats()).cancelled };
  },

  async doubled() {
    const waiting = await queuety.dispatch('echo').delay('1h');
    const calls = [
      () => queuety.dispatch('echo', doubled()),
      () => queuety.dispatch(new DoubledJob()),
      () => queuety.dispatch('echo').withMetadata(doubled()),
      () => queuety.send(waiting, 'event', doubled()),
      () => queuety.schedule('nightly', { handler: 'echo', payload: doubled(), every: '1d' }),
      () => queuety.dispatchSync('doubled step'),
    ];
    const refusals = [];
    for (const call of calls) refusals.push(await Promise.resolve().then(call).catch(String));
    const ids = await queuety.batch(
      ['result', 'step', 'progress'].map((what) => ({ handler: `doubled ${what}` })),
    );
    await queuety.flush();
    for (const id of ids.slice(0, 2)) refusals.push((await queuety.find(id)).lastError?.message);
    return { refusals: [...refusals, warnings.find((line) => line.includes('The progress'))] };
  },
};

console.log(JSON.stringify(await WORK[work]()));
await app.close();
