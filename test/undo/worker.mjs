// A worker whose charge goes on until a file exists. It prints all that it does.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { QueuetyModule, QueuetyHandler, runWorker } from 'queuety';

const say = (did, key) => console.log(JSON.stringify({ did, key, pid: process.pid }));

function checkoutAs(name, config) {
  class Checkout {
    async handle({ signal }, { step }) {
      await step('reserve', () => say('reserve'), { undo: () => say('release') });
      const charge = async ({ key }) => {
        say('charge', key);
        while (!existsSync(signal)) await sleep(10);
      };
      await step('charge', charge, { undo: () => say('refund') });
      await step('ship', () => say('ship'));
    }
  }
  QueuetyHandler(name, config)(Checkout);
  return Checkout;
}

void runWorker({
  module: class WorkerModule {},
  imports: [QueuetyModule.forRoot()],
  providers: [
    checkoutAs('checkout', {}),
    checkoutAs('once', { maxAttempts: 1 }),
    checkoutAs('isolated', { isolate: true }),
  ],
});
