// A worker whose handlers misbehave in every way that the fault tests need.
import { existsSync, writeFileSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { QueuetyHandler, QueuetyModule, runWorker } from 'queuety';

const record = (fields) => writeSync(1, `${JSON.stringify({ pid: process.pid, ...fields })}\n`);
const die = () => process.kill(process.pid, 'SIGKILL');

function dieOnce(marker) {
  if (!marker || existsSync(marker)) return;
  writeFileSync(marker, '');
  die();
}

function handler(name, run, config) {
  class FaultyHandler {
    handle(payload, context) {
      record({ started: context.id, attempt: context.attempt, lostRuns: context.lostRuns });
      return run(payload, context);
    }
    failed(error, payload) {
      dieOnce(payload?.dieInFailed);
      record({ failed: `${error.name}: ${error.message}` });
    }
  }
  QueuetyHandler(name, config)(FaultyHandler);
  return FaultyHandler;
}

class ChainWatcher {
  handle(job, error) {
    dieOnce(job.payload?.dieInCatch);
    record({ caught: job.id, error: error.name });
  }
}

/** Each line of input moves the clock by that many seconds. */
function obeyClockOrders({ clock }) {
  createInterface(process.stdin).on('line', (seconds) => {
    clock.advance(seconds * 1000);
    record({ clockOffset: clock.offsetMs / 1000 });
  });
  process.stdin.unref();
}

const hoard = [];

const providers = [
  ChainWatcher,
  { provide: 'clock orders', inject: [Symbol.for('queuety.engine')], useFactory: obeyClockOrders },
  handler('quick', () => {}),
  handler('brief', () => sleep(200)),
  // Ignores its abort, and runs until the file exists.
  handler('stubborn', async (file, { id, signal }) => {
    signal.addEventListener('abort', () => record({ aborted: id, reason: signal.reason.name }));
    while (!file || !existsSync(file)) await sleep(20);
    return process.pid;
  }),
  handler('burn', (file) => {
    while (!existsSync(file));
  }),
  handler(
    'spin',
    () => {
      for (;;);
    },
    { timeout: 0.3 },
  ),
  handler('die', () => sleep(50).then(die)),
  handler('die-twice', () => sleep(50).then(die), { maxAttempts: 1, rerunsAfterCrash: 1 }),
  handler('throw', () => Promise.reject(new RangeError('out of range')), { maxAttempts: 1 }),
  handler('hoard', () => void hoard.push(Buffer.alloc(400 * 2 ** 20, 1))),
];

if (process.env.BREAK_BOOT) providers.push(handler('quick', () => {}));

record({ booting: true });
void runWorker({ module: class WorkerModule {}, imports: [QueuetyModule.forRoot()], providers });
