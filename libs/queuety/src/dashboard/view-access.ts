import { type Disclosure, shown } from './disclosure.js';
import type { VIEWS } from './views.js';

type Views = typeof VIEWS;

/** Every view needs 'view'. One that is marked 'payloads' needs that permission too. */
export type ViewAccess<Answer> =
  | 'payloads'
  | {
      /** What a viewer without 'payloads' gets. */
      discloses: Disclosure<Answer>;
      /** Its `search` parameter looks only at what is disclosed. */
      isSearchable?: true;
    };

const HIDDEN = 'Hidden';

const nothing = (): null => null;
const none = (): never[] => [];

const JOB = shown(
  'id',
  'handler',
  'queue',
  'status',
  'priority',
  'attempts',
  'maxAttempts',
  'createdAt',
  'availableAt',
  'startedAt',
  'finishedAt',
  'waitingFor',
  'undo',
  'workerId',
  'isSuspended',
);

const JOB_LINE = {
  ...JOB,
  ...shown('isSilent'),
  payloadLength: () => 0,
  preview: () => '',
  errorGroup: nothing,
};

/** An error's name is hidden too, because code can set it to any text. */
const ERROR = { name: () => 'Error', message: () => 'You may not see the text of errors.', stack: nothing };

const BATCH = shown('id', 'total', 'pending', 'completed', 'buried', 'cancelled', 'createdAt', 'finishedAt');
const COUNTS = shown('pending', 'processing', 'completed', 'buried', 'cancelled');
const ACTIVITY = shown('completed', 'failed', 'meanRunMs', 'meanWaitMs');
const USAGE = shown('kind', 'used', 'max', 'roomAt');
const PAGE = shown('total', 'offset');

/**
 * A view that is missing here does not compile, and the server denies it. A field that is missing here does not compile
 * either, and is not sent to a viewer without 'payloads'.
 */
export const VIEW_ACCESS: { [Name in keyof Views]: ViewAccess<Awaited<ReturnType<Views[Name]>>> } = {
  overview: {
    discloses: {
      queues: { ...COUNTS, ...shown('queue', 'ready', 'paused', 'oldestWaitMs') },
      warnings: {
        ...shown('text', 'schedule'),
        jobs: shown('queue', 'handler', 'workerId', 'undo', 'status'),
      },
    },
  },
  activity: {
    discloses: {
      stepMs: true,
      total: ACTIVITY,
      steps: { ...ACTIVITY, at: true },
      handlers: { ...ACTIVITY, handler: true },
    },
  },
  workers: {
    discloses: {
      ...shown('id', 'host', 'pid', 'queues', 'handlers', 'concurrency', 'running'),
      ...shown('startedAt', 'heartbeatAt', 'isSilent'),
    },
  },
  jobs: { discloses: { jobs: JOB_LINE, ...shown('nextCursor', 'newerThan', 'lastId') } },
  count: { discloses: { ...COUNTS, ...shown('cursor', 'asOf') } },
  job: {
    discloses: {
      ...JOB,
      ...shown('parentId', 'after', 'afterStatus', 'batchId', 'schedule', 'event'),
      ...shown('awaitedEvents', 'holderId', 'units'),
      payload: () => ({ text: 'You may not see the data of jobs.', isClipped: false }),
      progress: nothing,
      result: nothing,
      metadata: nothing,
      headers: nothing,
      tags: none,
      logs: none,
      lastError: ERROR,
      errors: { ...ERROR, ...shown('attempt', 'at') },
      steps: {
        ...shown('name', 'kind', 'status', 'startedAt', 'finishedAt', 'undo', 'dueAt'),
        children: BATCH,
        isResultLeftOut: () => false,
        result: nothing,
        error: ERROR,
      },
      stream: nothing,
      worker: shown('host', 'pid'),
      // A limit's key is a plain hash, against which a guess could be checked.
      limit: { ...USAGE, limitKey: () => HIDDEN, label: () => 'the limit' },
      chain: { ...shown('id', 'total'), links: JOB_LINE },
      batch: BATCH,
    },
  },
  payload: 'payloads',
  buried: 'payloads',
  keys: 'payloads',
  // The next two views leave out the names that come from jobs before they search and sort. See `withoutUserData`.
  limits: {
    discloses: { ...PAGE, rows: { ...USAGE, ...shown('limitKey', 'label', 'held', 'holdsMore') } },
    isSearchable: true,
  },
  numbers: {
    discloses: {
      ...PAGE,
      rows: {
        ...shown('name', 'max', 'codedMax', 'isOverridden'),
        target: shown('rate', 'window', 'weighted', 'group', 'kind', 'queue'),
      },
    },
    isSearchable: true,
  },
  schedules: {
    discloses: {
      ...PAGE,
      rows: {
        ...shown('name', 'handler', 'cron', 'timeZone', 'every', 'overlap', 'declared', 'queue', 'priority'),
        ...shown('paused', 'nextRunAt', 'lastRunAt', 'lastJobId', 'isOverdue'),
        lastJob: shown('id', 'status', 'startedAt'),
      },
    },
    isSearchable: true,
  },
  audit: {
    discloses: {
      ...shown('nextCursor', 'newerThan'),
      items: {
        ...shown('id', 'at', 'who', 'source', 'action', 'outcome'),
        details: {
          ...shown(
            'id',
            'newId',
            'count',
            'queue',
            'handler',
            'schedule',
            'event',
            'status',
            'undo',
            'batchId',
          ),
          ...shown('jobGroup', 'parentId', 'workerId', 'delay', 'olderThan', 'priority', 'limit', 'max'),
          ...shown('force', 'withheld'),
        },
      },
    },
  },
  batches: {
    discloses: { ...PAGE, rows: { ...BATCH, ...shown('handlers', 'isStopped', 'allowsFailures') } },
    isSearchable: true,
  },
};
