import { type Backoff, checkBackoff } from '../core/backoff.js';
import { checkCount, checkKey, checkLongKey, checkName, shapeOf } from '../core/checks.js';
import { checkPositiveDuration, type Duration } from '../core/duration.js';
import { InvalidInputException } from '../core/exceptions.js';
import { checkExpiry } from '../core/expiry.js';
import { encodeHeaders } from '../core/headers.js';
import { isJobContract } from '../core/job-contract.js';
import type { DispatchOutcome, JobRef, UniqueOptions } from '../core/job-item.js';
import { debounceDigest } from '../core/job-keys.js';
import { encodeMetadata } from '../core/metadata.js';
import { checkPriority, type Priority } from '../core/priority.js';
import { addTags, checkTags } from '../core/tags.js';
import { isJobInstance } from '../handlers/job.js';
import { checkRate } from '../limits/rate-limit.js';
import type { AppTransaction, JoinedTransaction } from '../transactions/join-transaction.js';
import { checkResultOptions, type ResultOptions, type Waiters } from '../waiting/waiters.js';
import { bytesOf } from './backlog.js';
import { capture, type Captured, valueOf } from './captured.js';
import { DispatchPromise } from './dispatch-promise.js';
import type { Dispatcher } from './dispatcher.js';
import { checkDelay, type JobDraft, setMetadata } from './job-draft.js';
import { bindQueueKey, checkUniqueOptions, setUnique } from './unique.js';

const OPTIONS = [
  'onQueue',
  'withPriority',
  'delay',
  'maxAttempts',
  'backoff',
  'timeout',
  'unique',
  'after',
  'debounce',
  'rateLimit',
  'concurrencyGroup',
  'costUnits',
  'maxCostUnits',
  'fairBy',
  'orderedBy',
  'expiresIn',
  'withTags',
  'withMetadata',
  'withHeaders',
  'forFallback',
  'inTransaction',
] as const;

const checkDebounceOptions = shapeOf({ maxWait: checkPositiveDuration });

/** A job on its way. It is sent once its options are set, awaited or not, and gives its id once committed. */
export class PendingJob<Result = unknown> extends DispatchPromise<number> {
  private draft: JobDraft | undefined;
  private refusal: unknown;
  private metadata: Captured<string | undefined>;
  private transaction: JoinedTransaction | undefined;
  private ambientJoin: Captured<void>;
  private isSent = false;
  private isNew = true;
  /** The options that have been looked up and not called yet. */
  private readonly openOptions = new Set<string>();
  private onDescribed: (() => void) | undefined;

  // In `dispatch('b').after(await firstId())`, JavaScript looks up `after` before it evaluates the argument.
  // Each option is a getter that notes this, and the job is not sent while a looked-up option is still to be called.
  static {
    for (const name of OPTIONS) {
      const set = this.prototype[name] as (...args: unknown[]) => PendingJob;
      Object.defineProperty(this.prototype, name, {
        get(this: PendingJob) {
          if (!Object.hasOwn(this, 'openOptions')) return set;
          this.openOptions.add(name);
          return (...args: unknown[]) => {
            this.openOptions.delete(name);
            this.onDescribed?.();
            return set.apply(this, args);
          };
        },
      });
    }
  }

  /** @internal */
  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly waiters: Waiters,
    target: unknown,
    payload: unknown,
  ) {
    super();
    this.metadata = capture(() => dispatcher.captureMetadata());
    try {
      const draft = dispatcher.drafts.of(target, payload);
      dispatcher.tracker.backlog.checkRoom(bytesOf([draft]));
      this.draft = draft;
    } catch (error) {
      this.refusal = error;
    }
    dispatcher.tracker.start(
      {
        label: this.draft?.handler ?? roughNameOf(target),
        bytes: this.draft ? bytesOf([this.draft]) : 0,
        untilDescribed: () =>
          this.isBeingDescribed ? new Promise((resolve) => (this.onDescribed = resolve)) : undefined,
        send: () => this.send(),
      },
      this,
    );
    this.ambientJoin = capture(() => this.join(dispatcher.ambientTransaction()));
  }

  /** @internal */
  get isBeingDescribed(): boolean {
    return this.openOptions.size > 0 && this.draft !== undefined && !this.isSent;
  }

  override then<Good = number, Bad = never>(
    onFulfilled?: ((id: number) => Good | PromiseLike<Good>) | null,
    onRejected?: ((reason: unknown) => Bad | PromiseLike<Bad>) | null,
  ): Promise<Good | Bad> {
    // The expression is over, so that option will not be called any more.
    if (this.isBeingDescribed) {
      this.refuse(
        new InvalidInputException(
          `The job was not stored: ${[...this.openOptions].join(', ')} was never called, as when its argument throws.`,
        ),
      );
    }
    return super.then(onFulfilled, onRejected);
  }

  id(): Promise<number> {
    return this.then();
  }

  /** Resolves to the job's id, and to whether this dispatch has made the job or has found its key taken. */
  outcome(): Promise<DispatchOutcome> {
    return this.then((id) => ({ id, isNew: this.isNew }));
  }

  /** Waits for the job, and gives what its handler returns. */
  result(options: ResultOptions = {}): Promise<Result> {
    // A bad option must keep the job from being stored.
    if (!this.isSent) this.change(() => checkResultOptions(options, 'result'));
    const result = this.id().then((id) =>
      this.waiters.result(id, options, { isUncommitted: this.transaction !== undefined }),
    );
    return result as Promise<Result>;
  }

  onQueue(name: string): this {
    return this.set((draft) => (draft.queue = checkName(name, 'onQueue')));
  }

  withPriority(priority: Priority): this {
    return this.set((draft) => (draft.priority = checkPriority(priority, 'withPriority')));
  }

  delay(until: Duration | Date): this {
    return this.set((draft) => {
      if (draft.debounced) refuseTogether('delay');
      Object.assign(draft, checkDelay(until, 'delay'));
    });
  }

  /** Runs in all, the first included. */
  maxAttempts(count: number): this {
    return this.set((draft) => (draft.maxAttempts = checkCount(count, 'maxAttempts')));
  }

  /** Sets the waits between this job's attempts. It beats the handler's `backoff`. */
  backoff(backoff: Backoff): this {
    return this.set(({ options }) => (options.backoff = checkBackoff(backoff, 'backoff')));
  }

  /** Sets how long each attempt of this job may take. It beats the handler's `timeout`. */
  timeout(duration: Duration): this {
    return this.set(({ options }) => (options.timeoutMs = checkPositiveDuration(duration, 'timeout')));
  }

  /** While a job with this handler and payload (or key) is pending or processing, gives that job's id instead. */
  unique(key?: string | number, options: UniqueOptions = {}): this {
    return this.set((draft) => {
      if (draft.debounced) refuseTogether('unique');
      const checked = checkUniqueOptions(options, 'unique');
      setUnique(
        draft,
        { ...checked, key: key === undefined ? key : checkKey(key, "unique's key") },
        'unique',
      );
    });
  }

  /** Does not start until that job has completed. */
  after(job: JobRef): this {
    return this.set((draft) => {
      if (draft.debounced) refuseTogether('after');
      const locator = this.dispatcher.drafts.locatorOf(job, 'after');
      draft.afterId = typeof locator === 'number' ? locator : undefined;
      draft.afterKey = typeof locator === 'number' ? undefined : locator;
    });
  }

  /** Replaces the payload of a job with this handler and key that has not started, and restarts its delay. */
  debounce(key: string | number, duration: Duration, options: { maxWait?: Duration } = {}): this {
    return this.set((draft) => {
      if (
        !draft.debounced &&
        (draft.uniqueKey ?? draft.afterId ?? draft.afterKey ?? draft.delayMs ?? draft.dueAt) !== undefined
      ) {
        refuseTogether('unique, after or delay');
      }
      draft.uniqueKey = debounceDigest({ handler: draft.handler, key: checkKey(key, "debounce's key") });
      draft.maxWaitMs = checkDebounceOptions(options, 'debounce').maxWait;
      draft.delayMs = Math.min(
        checkPositiveDuration(duration, "debounce's duration"),
        draft.maxWaitMs ?? Infinity,
      );
      draft.debounced = draft.options.debounced = true;
    });
  }

  rateLimit(max: number, window: Duration): this {
    return this.set(({ options }) => (options.rates ??= []).push(checkRate({ max, window }, 'rateLimit')));
  }

  concurrencyGroup(name: string, limit?: number): this {
    return this.set(({ options }) => {
      options.concurrencyGroup = checkKey(name, 'concurrencyGroup');
      if (limit !== undefined) options.concurrencyLimit = checkCount(limit, "concurrencyGroup's limit");
    });
  }

  costUnits(units: number): this {
    return this.set(({ options }) => (options.costUnits = checkCount(units, 'costUnits')));
  }

  /** Caps what the job and all of its descendants spend together. The one that would overspend is buried. */
  maxCostUnits(units: number): this {
    return this.set(({ options }) => (options.ownBudget = checkCount(units, 'maxCostUnits')));
  }

  /** Within a queue and priority, keys take turns for slots and for room under the limits that they share. */
  fairBy(key: string | number): this {
    return this.set(({ options }) => (options.fairKey = checkLongKey(key, 'fairBy')));
  }

  /** Jobs with one key, of any handler, run one at a time in the order of their dispatch. */
  orderedBy(key: string | number): this {
    return this.set(({ options }) => (options.orderKey = checkLongKey(key, 'orderedBy')));
  }

  /** Counted from when the job is first due. After that it is cancelled, and no attempt starts. */
  expiresIn(time: Duration | Date): this {
    return this.set(({ options }) => (options.expiry = checkExpiry(time, 'expiresIn')));
  }

  /** Gives the job up to 10 tags, by which filters find it. Its children inherit them. */
  withTags(...tags: string[]): this {
    return this.set(({ options }) => addTags(options, checkTags(tags, 'withTags'), 'withTags'));
  }

  /** Says that a worker's `fallback` will run the job, so it is ready at once, also if no such worker has ever started. */
  forFallback(): this {
    return this.set((draft) => (draft.isForFallback = true));
  }

  /** Takes the place of what `metadata.capture` gives. */
  withMetadata(value: unknown): this {
    return this.set(() => (this.metadata = encodeMetadata(value)));
  }

  /** Gives the job a plain JSON object of up to 16 KiB, beside its payload. Its children do not inherit it. */
  withHeaders(headers: Record<string, unknown>): this {
    return this.set(({ options }) => (options.headers = encodeHeaders(headers, 'withHeaders')));
  }

  /** The job commits or rolls back with this transaction. With `null` it stays out of the ambient one. */
  inTransaction(manager: AppTransaction | null): this {
    return this.change(() => {
      this.join(this.dispatcher.join(manager));
      this.ambientJoin = undefined;
    });
  }

  /** Also a job that is refused already joins, so that the transaction does not commit without it. */
  private join(transaction: JoinedTransaction | undefined): void {
    this.transaction?.exclude(this);
    (this.transaction = transaction)?.include(this);
  }

  private set(change: (draft: JobDraft) => unknown): this {
    return this.change(() => this.draft && change(this.draft));
  }

  private change(change: () => unknown): this {
    if (this.isSent) {
      throw new InvalidInputException(
        'This job has been sent. Set its options in the same expression as dispatch().',
      );
    }
    try {
      change();
      return this;
    } catch (error) {
      this.refuse(error);
      // The caller gets the error here, so it needs no line in the log and need not fail the commit.
      this.isObserved = true;
      this.transaction?.exclude(this);
      throw error;
    }
  }

  private refuse(error: unknown): void {
    this.draft = undefined;
    this.refusal = error;
    this.onDescribed?.();
  }

  private send(): Promise<number> {
    this.isSent = true;
    if (!this.draft) throw this.refusal;
    valueOf(this.ambientJoin);
    bindQueueKey(this.draft, 'unique');
    setMetadata(this.draft, valueOf(this.metadata));
    return this.dispatcher.storeOne(this.draft, this.transaction).then(({ id, isNew }) => {
      this.isNew = isNew;
      return id;
    });
  }
}

function refuseTogether(other: string): never {
  throw new InvalidInputException(
    `debounce cannot be combined with ${other}: it sets the job's key and delay itself.`,
  );
}

/** For reporting a dispatch that was refused before it had a name. */
function roughNameOf(target: unknown): string {
  if (typeof target === 'string') return target.slice(0, 191);
  if (typeof target === 'function' || isJobContract(target)) return target.name;
  return isJobInstance(target) ? target.constructor.name : 'unknown';
}
