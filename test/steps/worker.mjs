// A worker for the workflows that need a process of their own.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { QueuetyHandler, QueuetyModule, runWorker } from 'queuety';
import { z } from 'zod';

function handler(name, handle, config) {
  class Handler {
    handle(payload, context) {
      return handle(payload, context);
    }
  }
  QueuetyHandler(name, { maxAttempts: 1, ...config })(Handler);
  return Handler;
}

async function fortySteps({ signal }, { step }) {
  for (let n = 0; n < 40; n++) {
    await step(`step ${n}`, async () => {
      console.log(JSON.stringify({ step: n }));
      while (!existsSync(signal)) await sleep(10);
    });
  }
}

async function blockingSteps(payload, context) {
  context.log(payload.key);
  await context.sleep('nap', 0.05);
  for (let n = 0; n < 8; n++)
    await context.step(`step ${n}`, () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 250));
  return payload.key;
}

async function largeOutcomes(_payload, context) {
  const texts = [];
  for (let n = 0; n < 40; n++) texts.push(await context.step(`step ${n}`, () => ''));
  await context.waitFor('go');
  await context.step('use', () => sleep(50));
  return texts.reduce((sum, { length }) => sum + length, 0);
}

const schema = z.object({ key: z.string().default(() => String(Math.random())) });

void runWorker({
  module: class WorkerModule {},
  imports: [QueuetyModule.forRoot()],
  providers: [
    handler('forty', fortySteps),
    handler('forty isolated', fortySteps, { isolate: true }),
    handler('blocking', blockingSteps, { schema, timeout: 1.5 }),
    handler('blocking isolated', blockingSteps, { schema, timeout: 1.5, isolate: true }),
    handler('large', largeOutcomes),
  ],
});
