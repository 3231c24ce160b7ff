import { checkName, shapeOf } from '../core/checks.js';
import { checkNewConcurrency, type Concurrency, slotsOf } from '../core/concurrency.js';
import { checkDuration, type Duration } from '../core/duration.js';
import { summarize } from '../core/job-error.js';
import type { CheckedWorkerOptions } from '../worker/common/worker-options.js';
import { drainOnSignal } from './app-signals.js';
import type { Engine } from './engine.js';

/** A worker that `queuety.work()` has started. */
export interface RunningWorker {
  /** Takes effect at once. Running jobs go on, so a lower number holds as soon as enough of them have ended. With 0, no job starts. */
  setConcurrency(concurrency: Concurrency): void;
  /** Resolves when this worker has no job of the queue, and has stored the outcomes of all that it has run. */
  idle(queue: string): Promise<void>;
  /** Stops claiming, and resolves when the running jobs have ended or `shutdownTimeout` has passed. The app goes on. */
  close(options?: { shutdownTimeout?: Duration }): Promise<void>;
}

const checkClosing = shapeOf({ shutdownTimeout: checkDuration });

/** Starts a worker inside the app. It drains at SIGTERM or SIGINT, and when the app closes. */
export function startInApp(engine: Engine, options: CheckedWorkerOptions): RunningWorker {
  const worker = engine.startWorker(options);
  const stopListening = drainOnSignal({
    stop: () => void engine.stopWorker(worker),
    hurry: () => void worker.stop(0),
  });
  // The events end when the engine has closed.
  const subscription = engine.events$.subscribe({ complete: stopListening });
  worker.done.catch((error: unknown) => {
    engine.log.error(`The worker has stopped. ${summarize(error)}`);
  });
  return {
    setConcurrency: (concurrency) =>
      worker.resize(slotsOf(checkNewConcurrency(concurrency, 'setConcurrency'), options.queues)),
    idle: async (queue) => worker.idle(checkName(queue, "A queue's name")),
    async close(closing = {}) {
      const { shutdownTimeout } = checkClosing(closing, 'close');
      await Promise.all([
        engine.stopWorker(worker),
        shutdownTimeout !== undefined && worker.stop(shutdownTimeout),
      ]);
      if (!subscription.closed) stopListening();
      subscription.unsubscribe();
    },
  };
}
