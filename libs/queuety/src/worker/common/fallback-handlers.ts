import { FALLBACK } from '../../core/fallback.js';
import type { Definition } from '../../handlers/definition.js';
import { classForFunction } from '../../handlers/function-handler.js';
import type { Runtime, WorkerHandlers } from './runtime.js';
import type { CheckedFallback } from './worker-options.js';

/** The app's handlers as a worker with a fallback sees them. Its list of names ends with `FALLBACK`. */
class FallbackHandlers implements WorkerHandlers {
  private readonly fallback: Definition;
  private known: { ofApp: readonly string[]; names: string[] } | undefined;

  constructor(
    private readonly app: WorkerHandlers,
    private readonly queues: readonly string[],
    { handle, ...config }: CheckedFallback,
  ) {
    const type = classForFunction(handle, 'fallback');
    const handler = new type();
    this.fallback = {
      name: FALLBACK,
      type,
      config,
      schedules: [],
      hasFailed: false,
      instantiate: () => handler,
    };
  }

  get names(): readonly string[] {
    const ofApp = this.app.names;
    if (this.known?.ofApp !== ofApp) this.known = { ofApp, names: this.all.map(({ name }) => name) };
    return this.known.names;
  }

  get all(): Definition[] {
    return [...this.app.all.filter((definition) => this.isForThisWorker(definition)), this.fallback];
  }

  get(name: string): Definition {
    const own = this.app.current(name);
    return own && this.isForThisWorker(own) ? own : { ...this.fallback, name };
  }

  current(name: string): Definition {
    return this.get(name);
  }

  get injector() {
    return this.app.injector;
  }

  get catchClasses() {
    return this.app.catchClasses;
  }

  get unresolved() {
    return this.app.unresolved;
  }

  get isStale() {
    return this.app.isStale;
  }

  get registered$() {
    return this.app.registered$;
  }

  refresh(): Promise<void> {
    return this.app.refresh();
  }

  /** Two queues may each have jobs named `send`. The handler of one must not get the jobs of the other. */
  private isForThisWorker({ config: { queue } }: Definition): boolean {
    return queue === undefined || this.queues.includes(queue);
  }
}

export function withFallback(shard: Runtime, queues: readonly string[], fallback: CheckedFallback): Runtime {
  const { name, store, clock, log, schedules, subscriptions, settings, dispatcher, stepWriter } = shard;
  return {
    name,
    store,
    clock,
    log,
    schedules,
    subscriptions,
    settings,
    dispatcher,
    stepWriter,
    registry: new FallbackHandlers(shard.registry, queues, fallback),
    get tracing() {
      return shard.tracing;
    },
    open: () => shard.open(),
    logAbout: (job) => shard.logAbout(job),
    emit: (event) => shard.emit(event),
    dispatchesStored: () => shard.dispatchesStored(),
    enter: (work, origin) => shard.enter(work, origin),
  };
}
