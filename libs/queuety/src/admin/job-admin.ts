import {
  type Check,
  checkCount,
  checkId,
  checkName,
  checkText,
  oneOf,
  refuse,
  shapeOf,
} from '../core/checks.js';
import { checkDuration, type Duration } from '../core/duration.js';
import { InvalidInputException, JobNotFoundException } from '../core/exceptions.js';
import type { JobRef } from '../core/job-item.js';
import type { JobLocator } from '../core/job-keys.js';
import {
  type BatchRecord,
  JOB_STATUSES,
  type JobFilter,
  type JobPage,
  type JobRecord,
  type QueueStats,
} from '../core/job-record.js';
import { checkPriority, type Priority } from '../core/priority.js';
import type { Settings } from '../core/settings.js';
import type { StepRecord } from '../core/steps.js';
import { checkDelay, type Drafts } from '../dispatch/job-draft.js';
import type { Registry } from '../handlers/registry.js';
import { inReads, readSizes, RECORD_BYTES } from '../store/jobs/job-sizes.js';
import { finishAllCascades } from '../store/lifecycle/finish-cascades.js';
import { setPaused } from '../store/limits/controls.js';
import { rescheduleJob } from '../store/operator/reschedule-job.js';
import { retryBuriedJobs, retryJob } from '../store/operator/retry-jobs.js';
import { stopBatch, stopJob, stopJobs } from '../store/operator/stop-jobs.js';
import { recoverJobsNow } from '../store/recovery/recover.js';
import { readBatchRecords } from '../store/reports/batch-records.js';
import { countJobs, findJobs } from '../store/reports/find-jobs.js';
import { readJobRecords } from '../store/reports/job-records.js';
import { readStats } from '../store/reports/queue-stats.js';
import { purgeJobs } from '../store/retention/purge-jobs.js';
import { readStepRecords } from '../store/steps/read-steps.js';
import type { Store } from '../store/store.js';
import { locateJob } from '../store/unique/locate-job.js';
import { strictFilterOf } from './filter-checks.js';
import { type QueueSummary, readQueueSummaries } from './queue-summaries.js';

export interface ListOptions extends JobFilter {
  cursor?: string | null;
  /** Up to 1,000. The default is 50. A page of large jobs has fewer. */
  limit?: number;
}

export interface PurgeOptions extends JobFilter {
  olderThan?: Duration;
}

export interface RescheduleOptions {
  /** From now. With 0 the job is due at once. */
  delay?: Duration | Date;
  priority?: Priority;
  queue?: string;
}

/** A dry run changes nothing, and gives the count. */
export interface BulkOptions {
  onProgress?(count: number): void;
  isDryRun?: boolean;
}

const BATCH_ID = 'A batch id';
const QUEUE = "A queue's name";
const DEFAULT_PAGE = 50;
const LARGEST_PAGE = 1000;

export const checkLimit: Check<number> = (value, label) => {
  const limit = checkCount(value, label);
  return limit <= LARGEST_PAGE ? limit : refuse(label, `at most ${LARGEST_PAGE}`, value);
};

export const checkSearch: Check<string> = (value, label) =>
  checkName(Number.isFinite(value) ? String(value) : checkText(value, label).trim(), label);

const FILTER = {
  status: oneOf(JOB_STATUSES),
  queue: checkName,
  handler: checkName,
  search: checkSearch,
  batchId: checkId,
  parentId: checkId,
};
const checkRescheduling = shapeOf({ delay: checkDelay, priority: checkPriority, queue: checkName });
const checkFilter = shapeOf(FILTER);
const checkChangeFilter = strictFilterOf(FILTER);
const checkPurge = strictFilterOf({ ...FILTER, olderThan: checkDuration });
const checkList = shapeOf({
  ...FILTER,
  cursor: (value, label) => (value === null ? undefined : checkId(value, label)),
  limit: checkLimit,
});

/** Looks at and steers stored jobs. It checks what it is given, and leaves the rest to the store. */
export class JobAdmin {
  constructor(
    private readonly store: Store,
    private readonly registry: Registry,
    private readonly settings: Settings,
    private readonly drafts: Drafts,
  ) {}

  /** An id is returned unread. A key that names no stored job is refused. */
  async idOf(job: JobRef): Promise<number> {
    const locator = this.drafts.locatorOf(job);
    const id = await this.locate(locator);
    if (id === undefined) throw new JobNotFoundException(locator);
    return id;
  }

  async find(job: JobRef): Promise<JobRecord | null> {
    const id = await this.locate(this.drafts.locatorOf(job));
    if (id === undefined) return null;
    const [record] = await this.store.read((session) => readJobRecords(session, [id], this.registry.names));
    return record ?? null;
  }

  async steps(job: JobRef): Promise<StepRecord[]> {
    const jobId = await this.idOf(job);
    return this.store.read((session) => readStepRecords(session, jobId));
  }

  async list(options: ListOptions = {}): Promise<JobPage> {
    const { cursor, limit = DEFAULT_PAGE, ...filter } = checkList(options, 'list');
    const { ids, next } = await findJobs(this.store, { ...filter, before: cursor }, limit);
    return this.store.read(async (session) => {
      const [fitting = []] = inReads(await readSizes(session, ids, RECORD_BYTES));
      const before = fitting.length < ids.length ? fitting.at(-1)! : next;
      const items = await readJobRecords(session, fitting, this.registry.names);
      return { items, nextCursor: before === null ? null : String(before) };
    });
  }

  async count(filter: JobFilter = {}): Promise<number> {
    const counts = await countJobs(this.store, checkFilter(filter, 'count'));
    return Object.values(counts).reduce((sum, count) => sum + count);
  }

  queues(): Promise<QueueSummary[]> {
    return readQueueSummaries(this.store);
  }

  async stats(queue?: string): Promise<QueueStats> {
    const name = queue === undefined ? undefined : checkName(queue, QUEUE);
    return this.store.read((session) => readStats(session, { queue: name }));
  }

  async retry(job: JobRef): Promise<void> {
    await retryJob(this.store, await this.idOf(job));
  }

  async retryBuried(filter: JobFilter = {}, { onProgress, isDryRun }: BulkOptions = {}): Promise<number> {
    const checked = checkChangeFilter(filter, 'retryBuried');
    if ((checked.status ?? 'buried') !== 'buried') refuse('retryBuried.status', '"buried"', checked.status);
    return isDryRun
      ? this.count({ ...checked, status: 'buried' })
      : retryBuriedJobs(this.store, checked, onProgress);
  }

  async cancelAll(filter: JobFilter, { onProgress, isDryRun }: BulkOptions = {}): Promise<number> {
    const checked = checkChangeFilter(filter ?? {}, 'cancelAll');
    const { status = 'pending' } = checked;
    if (Object.keys(checked).length === 0)
      throw new InvalidInputException(
        'Cancelling many jobs needs a filter. For all that have yet to start, give the status pending.',
      );
    if (status !== 'pending' && status !== 'processing')
      refuse('cancelAll.status', '"pending" or "processing"', status);
    if (!isDryRun) return stopJobs(this.store, checked, 'cancelled', onProgress);
    const running = checked.status ? 0 : await this.count({ ...checked, status: 'processing' });
    return running + (await this.count({ ...checked, status }));
  }

  async reschedule(job: JobRef, options: RescheduleOptions): Promise<void> {
    const checked = checkRescheduling(options, 'reschedule');
    if (Object.keys(checked).length === 0)
      throw new InvalidInputException('reschedule needs a delay, a priority or a queue.');
    const { delay, ...rest } = checked;
    await rescheduleJob(this.store, await this.idOf(job), { ...rest, ...delay });
  }

  async stop(job: JobRef, as: 'buried' | 'cancelled' | 'deleted'): Promise<void> {
    await stopJob(this.store, await this.idOf(job), as);
  }

  /** Without a `status` it takes completed and cancelled jobs, and without `olderThan` then only those past retention. */
  async purge(options: PurgeOptions = {}, { onProgress, isDryRun }: BulkOptions = {}): Promise<number> {
    const { olderThan, ...filter } = checkPurge(options, 'purge');
    if (filter.status === 'processing') {
      throw new InvalidInputException(
        'purge does not take processing jobs. Cancel them, or wait until they end.',
      );
    }
    const retention = { handlers: this.registry.names, retentionMs: this.settings.retentionMs };
    let count = 0;
    for await (const purged of purgeJobs(this.store, filter, olderThan ?? (filter.status ? 0 : retention), {
      isDryRun,
    })) {
      // Only these can have dependents that the deletion cancels.
      if (filter.status === 'pending' || filter.status === 'buried') await finishAllCascades(this.store);
      count += purged;
      onProgress?.(count);
    }
    return count;
  }

  recover(): Promise<number> {
    return recoverJobsNow(this.store);
  }

  async setPaused(queue: string, paused: boolean): Promise<void> {
    await setPaused(this.store, checkName(queue, QUEUE), paused);
  }

  async findBatch(id: number): Promise<BatchRecord | null> {
    const wanted = { id: checkId(id, BATCH_ID) };
    return (await this.store.read((session) => readBatchRecords(session, wanted)))[0] ?? null;
  }

  /** Newest first. */
  async listBatches(limit: number = DEFAULT_PAGE): Promise<BatchRecord[]> {
    const wanted = { limit: checkLimit(limit, 'limit') };
    return this.store.read((session) => readBatchRecords(session, wanted));
  }

  async cancelBatch(id: number): Promise<void> {
    await stopBatch(this.store, checkId(id, BATCH_ID));
  }

  private async locate(job: JobLocator): Promise<number | undefined> {
    return typeof job === 'number' ? job : this.store.read((session) => locateJob({ session }, job));
  }
}
