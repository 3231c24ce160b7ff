// A worker that is killed by any call with the payload "deadly".
import { QueuetyHandler, QueuetyModule, runWorker } from 'queuety';

class Track {
  handleBulk(jobs) {
    if (jobs.some(({ payload }) => payload === 'deadly')) process.kill(process.pid, 'SIGKILL');
  }
}
QueuetyHandler('track', { bulk: { size: 20 }, maxAttempts: 2 })(Track);

await runWorker({ module: class WorkerModule {}, imports: [QueuetyModule.forRoot()], providers: [Track] });
