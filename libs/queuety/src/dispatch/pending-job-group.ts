import { checkCount, checkName } from '../core/checks.js';
import { InvalidInputException } from '../core/exceptions.js';
import { encodeMetadata } from '../core/metadata.js';
import { checkPriority, type Priority } from '../core/priority.js';
import { addTags, checkTags, mergeTags } from '../core/tags.js';
import type { NewJob } from '../store/placing/insert-jobs.js';
import type { Transaction } from '../store/transaction.js';
import type { AppTransaction, JoinedTransaction } from '../transactions/join-transaction.js';
import type { Dispatcher } from './dispatcher.js';
import type { Completer } from './draft-completer.js';
import type { JobDraft } from './job-draft.js';

/** What chains and tracked batches share: options for all their jobs, which are stored together or not at all. */
export abstract class PendingJobGroup {
  protected queue: string | undefined;
  protected tags: string[] | undefined;
  private priority: Priority | undefined;
  private attempts: number | undefined;
  private budget: number | undefined;
  /** What options have set in place of the caller's context. */
  private readonly chosen: { metadata?: string; transaction?: JoinedTransaction } = {};
  private isSent = false;

  /** @internal */
  constructor(
    /** @internal */
    protected readonly dispatcher: Dispatcher,
    private readonly label: string,
  ) {}

  /** For the jobs that were not listed with a `queue`. */
  onQueue(name: string): this {
    return this.set(() => (this.queue = checkName(name, 'onQueue')));
  }

  /** For the jobs that were not listed with a `priority`. */
  withPriority(priority: Priority): this {
    return this.set(() => (this.priority = checkPriority(priority, 'withPriority')));
  }

  maxAttempts(count: number): this {
    return this.set(() => (this.attempts = checkCount(count, 'maxAttempts')));
  }

  /** Every attempt spends its `costUnits`. The job that would overspend is buried. */
  maxCostUnits(units: number): this {
    return this.set(() => (this.budget = checkCount(units, 'maxCostUnits')));
  }

  /** Gives these tags to every job, and to a batch's callbacks, beside their own. */
  withTags(...tags: string[]): this {
    return this.set(() => (this.tags = mergeTags('withTags', this.tags, checkTags(tags, 'withTags'))));
  }

  /** For the jobs that were not listed with `metadata`. It takes the place of what `metadata.capture` gives. */
  withMetadata(value: unknown): this {
    return this.set(() => (this.chosen.metadata = encodeMetadata(value)));
  }

  /** With `null` the jobs stay out of the ambient transaction. */
  inTransaction(manager: AppTransaction | null): this {
    return this.set(() => (this.chosen.transaction = this.dispatcher.join(manager)));
  }

  protected set(change: () => unknown): this {
    if (this.isSent) throw new InvalidInputException(`This ${this.label} has been dispatched already.`);
    change();
    return this;
  }

  /** @internal */
  protected send(
    draft: (metadata: string | undefined) => JobDraft[],
    write: (tx: Transaction, jobs: NewJob[], complete: Completer) => Promise<number>,
  ): Promise<number> {
    const { dispatcher, label, chosen } = this;
    let transaction: JoinedTransaction | undefined;
    this.set(() => (this.isSent = true));
    const stored = dispatcher.startMany(
      label,
      () => {
        transaction = 'transaction' in chosen ? chosen.transaction : dispatcher.ambientTransaction();
        const metadata = 'metadata' in chosen ? chosen.metadata : dispatcher.captureMetadata();
        return draft(metadata).map((each, at) => this.shape(each, at));
      },
      (jobs, complete) => dispatcher.write((tx) => write(tx, jobs, complete), transaction),
    );
    transaction?.include(stored);
    return stored;
  }

  private shape(draft: JobDraft, at: number): JobDraft {
    if (draft.uniqueKey) {
      throw new InvalidInputException(
        `${this.label}[${at}] cannot be unique: a ${this.label} needs every one of its jobs.`,
      );
    }
    draft.queue ??= this.queue;
    draft.maxAttempts ??= this.attempts;
    draft.priority ??= this.priority;
    addTags(draft.options, this.tags, `withTags, with ${this.label}[${at}].tags,`);
    if (this.budget) draft.options.maxCostUnits = this.budget;
    return draft;
  }
}
