import type { Clock } from '../../core/clock.js';
import type { QueuetyEvent } from '../../core/events.js';
import type { Log } from '../../core/log.js';
import type { Origin } from '../../core/origin.js';
import type { Registry } from '../../handlers/registry.js';
import type { StepHost } from '../../steps/step-host.js';
import type { Store } from '../../store/store.js';

/** Whatever makes jobs by the clock. */
export interface Ticker {
  readonly fingerprints: readonly string[];
  /** Gives whether it is worth doing again soon. */
  declare(): Promise<boolean>;
  /** Gives the milliseconds until the next tick. */
  fireDue(): Promise<number>;
}

/** Keeps the stored subscribers in line with the app's handlers. */
export interface Subscribing {
  readonly fingerprints: readonly string[];
  /** Each worker of the app keeps its id in here while it is on the roster. */
  readonly workerIds: Set<number>;
  /** Gives whether it is worth doing again soon. */
  review(): Promise<boolean>;
}

export type WorkerHandlers = Readonly<
  Pick<
    Registry,
    | 'names'
    | 'all'
    | 'get'
    | 'current'
    | 'injector'
    | 'catchClasses'
    | 'unresolved'
    | 'isStale'
    | 'refresh'
    | 'registered$'
  >
>;

/** One shard of the app that a worker works for. */
export interface Runtime extends Readonly<StepHost> {
  readonly name: string;
  readonly store: Store;
  readonly registry: WorkerHandlers;
  readonly clock: Clock;
  readonly log: Log;
  readonly schedules: Ticker;
  readonly subscriptions: Subscribing;
  /** Resolves when the app's handlers have been found and its boot has tried every database. */
  open(): Promise<void>;
  /** Its lines are written with the job's metadata in place. */
  logAbout(job: { id: number; handler: string; options: string | null }): Log;
  emit(event: QueuetyEvent): void;
  /** Resolves when the dispatches that are under way now have ended. */
  dispatchesStored(): Promise<void>;
  /** Runs user code in a clean async context of its own, where a dispatch comes to this app and shard. */
  enter<T>(work: () => T, origin?: Origin): T;
}
