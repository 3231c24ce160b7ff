import { checkId, checkName, shapeOf, unchecked } from '../core/checks.js';
import { Coalescer } from '../core/coalescer.js';
import { describeThrown, summarize } from '../core/job-error.js';
import type { Log } from '../core/log.js';
import { LogLimiter } from '../core/log-limiter.js';
import { encodeMetadata } from '../core/metadata.js';
import { encodePayload } from '../core/payload.js';
import { printable } from '../core/printable.js';
import type { Settings } from '../core/settings.js';
import type { Driver } from '../db/driver.js';
import type { Registry } from '../handlers/registry.js';
import { enqueue, enqueueUnlessBusy, isPlain, takesOneStatement } from '../store/lifecycle/enqueue.js';
import type { NewJob } from '../store/placing/insert-jobs.js';
import { Unresolved } from '../store/schema/job-state.js';
import { orderOf } from '../store/schema/stored-options.js';
import { sendEvent } from '../store/steps/events.js';
import { PATIENT, type Store } from '../store/store.js';
import type { Transaction } from '../store/transaction.js';
import { appConnections } from '../transactions/app-connections.js';
import {
  type AppTransaction,
  joinAmbient,
  type JoinedTransaction,
  joinTransaction,
} from '../transactions/join-transaction.js';
import { Backlog, bytesOf } from './backlog.js';
import { CallOrder } from './call-order.js';
import { capture, type Captured, valueOf } from './captured.js';
import { completeDraft, type Published } from './complete-draft.js';
import { Countdown } from './countdown.js';
import { DispatchPromise } from './dispatch-promise.js';
import { Drafts, type JobDraft } from './job-draft.js';
import { KeyTurns } from './key-turns.js';
import { PublishedCache } from './published-cache.js';

/** Fills a draft's gaps. `lastResort` is the queue for a job whose handler names none. */
export type Completer = (draft: JobDraft, lastResort?: string) => NewJob;

export interface Dispatch<T> {
  /** Names it in events and log lines. */
  label: string;
  bytes: number;
  /** Returns a promise while the caller is still describing the job. That may never end. */
  untilDescribed?(): Promise<void> | undefined;
  send(): Promise<T>;
}

/** An unresolved job may get an order key from its handler's config. */
const mayBeOrdered = (job: NewJob): boolean =>
  job.unresolved !== Unresolved.Nothing || orderOf(job) !== undefined;

export const checkManagerOption = shapeOf({ manager: unchecked });

export class Dispatcher {
  readonly drafts: Drafts;
  readonly backlog = new Backlog();
  // Apart, because a key or a prerequisite can make a write wait for someone else's transaction.
  private readonly plain = new Coalescer((jobs: NewJob[]) => this.storeAll(jobs), 2);
  private readonly dependent = new Coalescer((jobs: NewJob[]) => this.storeAll(jobs), 4);
  // With one writer, these jobs commit in the order of their calls also if nobody awaits them.
  private readonly ordered = new Coalescer((jobs: NewJob[]) => this.storeAll(jobs), 1);
  private readonly keyed = new Coalescer(
    (jobs: NewJob[]) => this.store.transactOnce(enqueueUnlessBusy(jobs), PATIENT),
    4,
  );
  private readonly keyTurns = new KeyTurns((job) => this.keyed.add(job));
  private readonly logLimiter = new LogLimiter((_kind, count) =>
    this.log.error(`${count} more dispatches that nothing awaited failed in the last second.`),
  );
  private readonly published: PublishedCache;
  private readonly callOrder = new CallOrder();
  /** Set once a dispatch through an adapter needs nothing more from the database before its INSERT. */
  private preparedDriver: Driver | undefined;
  /** The dispatches under way that began since anyone last asked to wait for them. */
  private underWay = new Countdown();
  private earlier: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly store: Store,
    readonly registry: Registry,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {
    this.drafts = new Drafts(registry, settings.maxPayloadBytes);
    this.published = new PublishedCache(store);
  }

  async prepare(): Promise<void> {
    const driver = await this.store.driver();
    if (!driver.serverLink) return;
    await appConnections(driver).atOnce.identity.read();
    await this.published.preload();
    this.preparedDriver = driver;
  }

  /** Sends it in the next microtask. The app does not close before it ends, and a failure is emitted. */
  start<T>(dispatch: Dispatch<T>, promise = new DispatchPromise<T>()): DispatchPromise<T> {
    let sent: Captured<Promise<T>> | undefined;
    const sendOnce = (): Captured<Promise<T>> => (sent ??= capture(() => dispatch.send()));
    promise.sendNow = sendOnce;
    return promise.follow(this.attend(dispatch, sendOnce), (error) => {
      if (!this.logLimiter.allows('unobserved')) return;
      this.log.error(
        `The dispatch of ${printable(dispatch.label)} failed, and nothing awaited it. ${summarize(error)}`,
      );
    });
  }

  /** Drafts the jobs now, so that later changes to their payloads do not count. A refusal fails the promise. */
  startMany<T>(
    label: string,
    draft: () => JobDraft[],
    send: (jobs: NewJob[], complete: Completer) => Promise<T>,
    sendAtOnce?: (drafts: JobDraft[]) => Promise<T | undefined> | undefined,
  ): DispatchPromise<T> {
    let drafts: JobDraft[];
    try {
      const drafted = draft();
      this.backlog.checkRoom(bytesOf(drafted));
      drafts = drafted;
    } catch (error) {
      return this.start({ label, bytes: 0, send: () => Promise.reject(error) });
    }
    return this.start({
      label,
      bytes: bytesOf(drafts),
      send: async () => {
        const sending = sendAtOnce?.(drafts);
        const sent = sending && (await sending);
        if (sent) return sent;
        const complete = await this.completer();
        await this.drafts.validateAll(drafts, label);
        return send(
          drafts.map((each) => complete(each)),
          complete,
        );
      },
    });
  }

  /** Waits for the dispatches that are under way now, and for no later ones: those may never stop coming. */
  async idle(): Promise<void> {
    const zero = this.underWay.zero();
    this.underWay = new Countdown();
    await (this.earlier = this.earlier.then(() => zero));
    this.logLimiter.flush();
  }

  /** `null` opts out of the ambient transaction. */
  join(manager: AppTransaction | null): JoinedTransaction | undefined {
    return manager === null || this.settings.isTestKit ? undefined : joinTransaction(manager);
  }

  ambientTransaction(): JoinedTransaction | undefined {
    const given = !this.settings.isTestKit && this.settings.transaction?.();
    return given ? joinAmbient(given as AppTransaction) : undefined;
  }

  captureMetadata(): string | undefined {
    return encodeMetadata(this.settings.metadata.capture?.());
  }

  storeOne(draft: JobDraft, transaction: JoinedTransaction | undefined): Promise<number> {
    if (!transaction?.isFresh) return this.storeInOrder(draft, transaction);
    const checking = this.drafts.validate(draft);
    const inserting = checking ? undefined : this.insertAtOnce([draft], transaction);
    if (!inserting) return this.storeInOrder(draft, transaction, checking);
    return inserting.then((ids) => ids?.[0] ?? this.storeInOrder(draft, transaction));
  }

  batch(items: unknown, options: unknown = {}): Promise<number[]> {
    let transaction: JoinedTransaction | undefined;
    const draft = (): JobDraft[] => {
      transaction = this.transactionIn(options, 'batch');
      return this.drafts.ofItems(items, 'batch', this.captureMetadata());
    };
    const stored = this.startMany(
      'batch',
      draft,
      (jobs) => this.storeAll(jobs, transaction),
      (drafts) =>
        transaction?.isFresh && drafts.every((each) => this.isValidAtOnce(each))
          ? this.insertAtOnce(drafts, transaction)
          : undefined,
    );
    transaction?.include(stored);
    return stored;
  }

  send(id: unknown, event: unknown, data: unknown, options: unknown = {}): Promise<void> {
    let transaction: JoinedTransaction | undefined;
    const draft = capture(() => {
      transaction = this.transactionIn(options, 'send');
      const payload = encodePayload(data, this.settings.maxPayloadBytes, "The event's data");
      return { jobId: checkId(id, 'A job id'), name: checkName(event, "The event's name"), payload };
    });
    const send = async (): Promise<void> => {
      const checked = valueOf(draft);
      await this.write((tx) => sendEvent(tx, checked), transaction);
    };
    const sent = this.start({ label: 'an event', bytes: 0, send });
    transaction?.include(sent);
    return sent;
  }

  /** Stores all or none of a stream of any length, and gives how many jobs that made. It emits no events. */
  async stream(chunks: AsyncIterable<JobDraft[]>): Promise<number> {
    const complete = await this.completer();
    return this.store.transactOnce(async (tx) => {
      let count = 0;
      for await (const drafts of chunks) {
        await enqueue(
          tx,
          drafts.map((draft) => complete(draft)),
        );
        count += tx.afterCommit.events.splice(0).length;
        tx.afterCommit.ready.length = 0;
      }
      return count;
    }, PATIENT);
  }

  write<T>(work: (tx: Transaction) => Promise<T>, transaction?: JoinedTransaction): Promise<T> {
    return transaction ? transaction.write(this.store, work) : this.store.transact(work, PATIENT);
  }

  async completer(): Promise<Completer> {
    await this.registry.refresh();
    const published = await this.published.read();
    return (draft, lastResort) => this.complete(draft, published, lastResort);
  }

  private transactionIn(options: unknown, label: string): JoinedTransaction | undefined {
    const { manager } = checkManagerOption(options, label);
    return manager === undefined ? this.ambientTransaction() : this.join(manager as AppTransaction | null);
  }

  private async attend<T>(dispatch: Dispatch<T>, send: () => Captured<Promise<T>>): Promise<T> {
    let underWay: Countdown | undefined;
    try {
      for (let wait: Promise<void> | undefined; ; await wait) {
        this.backlog.add(dispatch.bytes);
        (underWay = this.underWay).add();
        await Promise.resolve();
        if (!(wait = dispatch.untilDescribed?.())) return await valueOf(send());
        // Nothing may wait for this job meanwhile: if an option's argument throws, the option is never set.
        this.backlog.remove(dispatch.bytes);
        underWay.remove();
        underWay = undefined;
      }
    } catch (error) {
      const events = [
        { type: 'dispatch-failed' as const, handler: dispatch.label, error: describeThrown(error) },
      ];
      this.store.afterCommit$.next({ events, ready: [], shouldPoll: false });
      throw error;
    } finally {
      if (underWay) this.backlog.remove(dispatch.bytes);
      underWay?.remove();
    }
  }

  /** Stores a job that may be ordered only after those that were dispatched before it. `checking` is a validation under way. */
  private storeInOrder(
    draft: JobDraft,
    transaction: JoinedTransaction | undefined,
    checking?: Promise<unknown>,
  ): Promise<number> {
    const scope = transaction?.key ?? this;
    let local: NewJob | undefined;
    if (this.isLocal(draft)) {
      checking ??= this.drafts.validate(draft);
      const job = (local = this.complete(draft));
      const route = (): Promise<number> => this.route(job, transaction);
      if (!mayBeOrdered(job)) return checking?.then(route) ?? route();
      if (!checking && !transaction && !this.callOrder.isBusy(scope)) return route();
    }
    // Its failure is taken up below, perhaps only after a wait.
    checking?.catch(() => undefined);
    const { earlier, leave } = this.callOrder.enter(scope);
    const store = async (): Promise<number> => {
      try {
        const job = local ?? (await this.completer())(draft);
        if (!mayBeOrdered(job)) leave();
        await (checking ?? (local ? undefined : this.drafts.validate(draft)));
        if (mayBeOrdered(job)) await earlier;
        const stored = this.route(job, transaction);
        // The one writer of ordered jobs keeps their order from here. In a transaction, an INSERT at once could pass.
        return transaction ? await stored : stored;
      } finally {
        leave();
      }
    };
    return store();
  }

  /** Queues the INSERT before it returns, so that it is ahead of the app's COMMIT also if nobody awaits the dispatch. */
  private insertAtOnce(
    drafts: JobDraft[],
    transaction: JoinedTransaction,
  ): Promise<number[] | undefined> | undefined {
    if (!this.preparedDriver) return undefined;
    const { fresh, latest } = this.published;
    const jobs = drafts.map((draft) => {
      const job = this.complete(draft, fresh);
      // An older answer still says best on which queue to show the job, until a worker has resolved it.
      return job.unresolved === Unresolved.All
        ? { ...job, queue: latest?.get(job.handler)?.queue ?? job.queue }
        : job;
    });
    if (!fresh && !drafts.every((draft) => this.isLocal(draft))) this.completer().catch(() => undefined);
    if (jobs.some(mayBeOrdered) && this.callOrder.isBusy(transaction.key)) return undefined;
    return transaction.insertAtOnce?.(this.preparedDriver, jobs);
  }

  /** A job that is refused, or whose schema is asynchronous, is checked again with the rest of its list. */
  private isValidAtOnce(draft: JobDraft): boolean {
    try {
      return this.drafts.validate(draft)?.catch(() => undefined) === undefined;
    } catch {
      return false;
    }
  }

  private isLocal({ jobClass, handler }: JobDraft): boolean {
    return !this.registry.isStale && (jobClass ?? this.registry.get(handler)) !== undefined;
  }

  private route(job: NewJob, transaction: JoinedTransaction | undefined): Promise<number> {
    if (transaction) return this.storeAll([job], transaction).then(([id]) => id!);
    if (job.uniqueKey) return this.keyTurns.add(job.uniqueKey, job);
    if (!isPlain(job)) return this.dependent.add(job);
    return (mayBeOrdered(job) ? this.ordered : this.plain).add(job);
  }

  private storeAll(jobs: NewJob[], transaction?: JoinedTransaction): Promise<number[]> {
    const work = (tx: Transaction): Promise<number[]> => enqueue(tx, jobs);
    if (transaction) return this.write(work, transaction);
    return takesOneStatement(jobs) ? this.store.autocommit(work) : this.write(enqueueUnlessBusy(jobs));
  }

  private complete(draft: JobDraft, published?: Published, lastResort?: string): NewJob {
    return completeDraft(draft, { registry: this.registry, module: this.settings, published, lastResort });
  }
}
