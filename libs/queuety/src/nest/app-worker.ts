import { shapeOf } from '../core/checks.js';
import { checkConcurrency, type Concurrency, slotsOf } from '../core/concurrency.js';
import { checkDuration, type Duration } from '../core/duration.js';
import { summarize } from '../core/job-error.js';
import type { CheckedWorkerOptions } from '../worker/common/worker-options.js';
import { drainOnSignal } from './app-signals.js';
import type { Engine } from './engine.js';

/** A worker that `queuety.work()` has started. */
export interface RunningWorker {
  /** Takes effect at once. Running jobs go on, so a lower number holds as soon as enough of them have ended. */
  setConcurrency(concurrency: Concurrency): void;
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
      worker.resize(slotsOf(checkConcurrency(concurrency, 'setConcurrency'), options.queues)),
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
