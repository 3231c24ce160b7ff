import { checkName, didYouMean } from '../core/checks.js';
import { distinct } from '../core/collections.js';
import { checkEvent } from '../core/event-contract.js';
import { InvalidInputException } from '../core/exceptions.js';
import { printable } from '../core/printable.js';
import type { Registry } from '../handlers/registry.js';
import type { Store } from '../store/store.js';
import {
  addSubscribers,
  deleteSubscriber,
  fingerprintOf,
  readHandlersOf,
  readSubscribers,
  reviewSubscribers,
  type Subscription,
} from '../store/subscribers/subscribers.js';

/** A handler that gets a job for each publication of an event. */
export interface SubscriberRecord {
  event: string;
  handler: string;
  /** When an app with this subscriber last booted, or a worker with it last ran. */
  seenAt: Date;
}

/** Keeps the stored subscribers in line with the `on` of this app's handlers. */
export class Subscriptions {
  private announced: { names: readonly string[]; stored: Promise<void> } | undefined;

  constructor(
    private readonly store: Store,
    private readonly registry: Registry,
  ) {}

  get fingerprints(): string[] {
    return this.declared().map(fingerprintOf);
  }

  /** Stores this app's subscribers. It writes at the boot, and again only when the app's handlers have changed. */
  async announce(): Promise<void> {
    await this.registry.refresh();
    const { names } = this.registry;
    if (this.announced?.names !== names) {
      const stored = addSubscribers(this.store, this.declared());
      this.announced = { names, stored };
      stored.catch(() => (this.announced = undefined));
    }
    await this.announced.stored;
  }

  /** Reads them anew each time. With a cache, a subscriber would miss the events of its first moments. */
  async handlersOf(event: string): Promise<string[]> {
    await this.announce();
    return distinct(await this.store.read((session) => readHandlersOf(session, event)));
  }

  /** For a worker: drops the subscribers that a deploy has removed. Returns whether to look again soon. */
  review(): Promise<boolean> {
    return reviewSubscribers(this.store, { declared: this.declared(), handlers: this.registry.names });
  }

  async list(): Promise<SubscriberRecord[]> {
    await this.announce();
    const rows = await this.store.read(readSubscribers);
    return rows.map(({ event, handler, seenAt }) => ({ event, handler, seenAt: new Date(seenAt) }));
  }

  async remove(givenEvent: unknown, givenHandler: string): Promise<void> {
    const [event, handler] = [
      checkEvent(givenEvent, "The event's name"),
      checkName(givenHandler, "The handler's name"),
    ];
    const which = `${printable(handler)} to ${printable(event)}`;
    const others = (await this.list()).flatMap((each) => (each.event === event ? each.handler : []));
    if (!others.includes(handler))
      throw new InvalidInputException(`There is no subscription of ${which}.${didYouMean(handler, others)}`);
    const isOwn = this.fingerprints.includes(fingerprintOf({ event, handler }));
    if (isOwn || !(await deleteSubscriber(this.store, { event, handler })))
      throw new InvalidInputException(
        `A running app has the subscription of ${which}. Remove its "on" in the code.`,
      );
  }

  private declared(): Subscription[] {
    return this.registry.all.flatMap(({ name, config }) =>
      (config.on ?? []).map((event) => ({ event, handler: name })),
    );
  }
}
