// A worker with isolated handlers. Each process of it says when it has booted.
import { AsyncLocalStorage } from 'node:async_hooks';
import { spawn } from 'node:child_process';
import { existsSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Logger } from '@nestjs/common';
import {
  Job,
  Queuety,
  QueuetyHandler,
  QueuetyJob,
  QueuetyModule,
  runWorker,
  Timeout,
  UnrecoverableException,
} from 'queuety';
import { z } from 'zod';

const record = (fields) => writeSync(1, `${JSON.stringify({ pid: process.pid, ...fields })}\n`);
const who = new AsyncLocalStorage();

function handler(name, run, config, extras) {
  class IsolatedHandler {
    handle(payload, context) {
      record({ started: context.id });
      return run(payload, context, this);
    }
    failed(error) {
      record({ failed: `${error.name}: ${error.message}`, who: who.getStore() });
    }
  }
  Object.assign(IsolatedHandler.prototype, extras);
  Inject(Queuety)(IsolatedHandler.prototype, 'queuety');
  QueuetyHandler(name, { isolate: true, maxAttempts: 1, ...config })(IsolatedHandler);
  return IsolatedHandler;
}

function spin(file) {
  while (!file || !existsSync(file));
  return process.pid;
}

class PidJob extends Job {
  isolate = true;
  handle() {
    return process.pid;
  }
}
QueuetyJob()(PidJob);

const providers = [
  handler('plain', () => process.pid, { isolate: false }),
  handler('pid', () => process.pid),
  handler('timed', () => process.pid, { timeout: 2 }),
  handler('spin', spin),
  handler('grouped', () => {}, { concurrencyGroup: 'one', concurrencyLimit: 1 }),
  handler('subprocess', () => {
    record({ subprocess: spawn('sleep', ['600'], { stdio: 'ignore' }).pid });
    spin();
  }),
  handler('spin briefly', spin, { timeout: 2 }),
  handler('spin under middleware', spin, {}, { middleware: () => [new Timeout({ seconds: 2 })] }),
  handler('hoard', () => {
    for (const hoard = []; ;) hoard.push(Array.from({ length: 100_000 }, Math.random));
  }),
  handler('exit once', (_, { attempt }) => (attempt === 1 ? process.exit(7) : 'again'), {
    maxAttempts: 2,
    backoff: [0],
  }),
  handler('stray', async () => {
    setTimeout(() => Promise.reject(Object.assign(new Error('stray'), { secret: 'card-4111' })));
    await new Promise(() => {});
  }),
  handler('polite', (_, { signal }) =>
    sleep(600_000, null, { signal }).catch(() => record({ aborted: signal.reason.name })),
  ),
  handler(
    'cross',
    async (payload, context, { queuety }) => {
      await context.progress({ at: new Date(5) });
      const { progress } = await queuety.find(context.id);
      new Logger('Cross').log('from the child');
      context.log('kept with the job');
      const next = await queuety.dispatch('plain');
      const { metadata, headers, createdAt } = context;
      return { payload, progress, next, metadata, headers, createdAt, who: who.getStore(), big: 7n };
    },
    { schema: z.object({ n: z.coerce.number() }) },
  ),
  handler('throw', () => Promise.reject(new RangeError('out of range', { cause: new Error('too far') }))),
  handler('hopeless', () => Promise.reject(new UnrecoverableException('no use')), { maxAttempts: 5 }),
  handler('release', (_, context) => context.release('1h')),
  handler('flow', async (_, context) => {
    await context.step('first', () => record({ stepped: context.id }));
    return [(await context.waitFor('go')).data, await context.child('kid', { handler: 'plain' })];
  }),
  handler('unstorable', () => () => {}),
  handler('rated', () => {}, { rateLimit: [1, '1h'] }),
];

const metadata = { capture: () => who.getStore(), run: (value, next) => who.run(value, next) };
const line = (message) => record({ line: message, who: who.getStore() });

void runWorker(
  { module: class WorkerModule {}, imports: [QueuetyModule.forRoot({ metadata })], providers },
  {
    async setup(app) {
      await sleep(20);
      if (process.send && process.env.CHILDREN === 'break') throw new Error('This child does not boot.');
      if (process.send && process.env.CHILDREN === 'hang') await sleep(600_000, record({ hanging: true }));
      if (process.send && process.env.CHILDREN === 'slow') await sleep(2200);
      app.useLogger({ log: line, warn: line, error: line });
      record({ booted: true });
    },
  },
);
