// A worker whose isolated handler keeps as many MiB as its payload says.
import { QueuetyHandler, QueuetyModule, runWorker } from 'queuety';

const kept = [];

class LeakHandler {
  handle({ mib, fails }) {
    kept.push(Buffer.alloc(mib * 2 ** 20, 1));
    if (fails) throw new Error(String(process.pid));
    return process.pid;
  }
}
QueuetyHandler('leak', { isolate: true, maxAttempts: 1 })(LeakHandler);

void runWorker({
  module: class WorkerModule {},
  imports: [QueuetyModule.forRoot()],
  providers: [LeakHandler],
});
