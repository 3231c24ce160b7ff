import { performance } from 'node:perf_hooks';
import { checkId, checkName, shapeOf, unchecked } from '../core/checks.js';
import { Coalescer } from '../core/coalescer.js';
import { describeThrown, summarize } from '../core/job-error.js';
import { LogLimiter } from '../core/log-limiter.js';
import type { Log } from '../core/log.js';
import { encodeMetadata } from '../core/metadata.js';
import { encodePayload } from '../core/payload.js';
import { printable } from '../core/printable.js';
import type { Settings } from '../core/settings.js';
import type { Registry } from '../handlers/registry.js';
import { enqueue, enqueueUnlessBusy, isPlain, takesOneStatement } from '../store/jobs/enqueue.js';
import type { NewJob } from '../store/jobs/insert-jobs.js';
import { orderOf } from '../store/jobs/stored-options.js';
import { sendEvent } from '../store/steps/events.js';
import { PATIENT, type Store } from '../store/store.js';
import type { Transaction } from '../store/transaction.js';
import { readPublishedHandlers } from '../store/workers/published-handlers.js';
import {
  type AppTransaction,
  joinAmbient,
  type JoinedTransaction,
  joinTransaction,
} from '../transactions/join-transaction.js';
import { Backlog, bytesOf } from './backlog.js';
import { capture, valueOf } from './captured.js';
import { completeDraft, type Published } from './complete-draft.js';
import { Countdown } from './countdown.js';
import { DispatchPromise } from './dispatch-promise.js';
import { Drafts, type JobDraft } from './job-draft.js';
import { KeyTurns } from './key-turns.js';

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

const PUBLISHED_FRESH_MS = 1000;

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
  private published: { handlers: Promise<Published>; until: number } | undefined;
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
  }

  /** Sends it in the next microtask. The app does not close before it ends, and a failure is emitted. */
  start<T>(dispatch: Dispatch<T>, promise = new DispatchPromise<T>()): DispatchPromise<T> {
    return promise.follow(this.attend(dispatch), (error) => {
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
    const store = (complete: Completer): Promise<number> => {
      const route = (): Promise<number> => this.route(complete(draft), transaction);
      return this.drafts.validate(draft)?.then(route) ?? route();
    };
    const isLocal = !this.registry.isStale && (draft.jobClass ?? this.registry.get(draft.handler));
    return isLocal ? store((each) => this.complete(each)) : this.completer().then(store);
  }

  batch(items: unknown, options: unknown = {}): Promise<number[]> {
    let transaction: JoinedTransaction | undefined;
    const draft = (): JobDraft[] => {
      transaction = this.transactionIn(options, 'batch');
      return this.drafts.ofItems(items, 'batch', this.captureMetadata());
    };
    const stored = this.startMany('batch', draft, (jobs) => this.storeAll(jobs, transaction));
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
    if (!this.published || performance.now() > this.published.until) {
      const fresh = { handlers: this.store.read(readPublishedHandlers), until: Infinity };
      this.published = fresh;
      fresh.handlers.then(
        () => (fresh.until = performance.now() + PUBLISHED_FRESH_MS),
        () => (fresh.until = 0),
      );
    }
    const published = await this.published.handlers;
    return (draft, lastResort) => this.complete(draft, published, lastResort);
  }

  private transactionIn(options: unknown, label: string): JoinedTransaction | undefined {
    const { manager } = checkManagerOption(options, label);
    return manager === undefined ? this.ambientTransaction() : this.join(manager as AppTransaction | null);
  }

  private async attend<T>(dispatch: Dispatch<T>): Promise<T> {
    let underWay: Countdown | undefined;
    try {
      for (let wait: Promise<void> | undefined; ; await wait) {
        this.backlog.add(dispatch.bytes);
        (underWay = this.underWay).add();
        await Promise.resolve();
        if (!(wait = dispatch.untilDescribed?.())) return await dispatch.send();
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

  private route(job: NewJob, transaction: JoinedTransaction | undefined): Promise<number> {
    if (transaction) return this.storeAll([job], transaction).then(([id]) => id!);
    if (job.uniqueKey) return this.keyTurns.add(job.uniqueKey, job);
    if (!isPlain(job)) return this.dependent.add(job);
    return (job.unresolved || orderOf(job) ? this.ordered : this.plain).add(job);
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
