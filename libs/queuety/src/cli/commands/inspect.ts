import { inspect } from 'node:util';
import type { Command } from 'commander';
import { JobNotFoundException } from '../../core/exceptions.js';
import type { JobRecord, UndoStatus, WaitingFor } from '../../core/job-record.js';
import { clip } from '../../core/printable.js';
import { Priority } from '../../core/priority.js';
import type { StepRecord } from '../../core/steps.js';
import { addCommand } from '../common/flags.js';
import { grid, headline, moment, quoted, table } from '../common/format.js';
import { withShard } from '../common/invocation.js';
import { addJob, jobOf } from '../common/job-argument.js';

const REASONS: Record<WaitingFor, string> = {
  time: 'its time to come',
  event: 'an event',
  job: 'another job to complete',
  order: 'an earlier job with its order key to end',
  bulk: 'more jobs to share its bulk call',
  'rate-limit': 'room in a rate limit',
  concurrency: 'room in its concurrency group',
  budget: 'room in a cost budget',
  pause: 'its queue to be resumed',
  handler: 'a worker that has its handler',
  worker: 'a free worker on its queue',
};

const UNDOS: Record<UndoStatus, string> = {
  pending: 'pending, until a worker has undone its steps',
  done: 'done',
  failed: 'failed, and "queuety retry" runs it again',
};

const LONGEST_RESULT = 59;

export function addInspectCommand(program: Command): void {
  const command = addCommand(
    program,
    'inspect',
    'Show a job with its payload, its steps, its errors and why it waits',
    ['42', '--key order:7 --json'],
  );
  addJob(command).action((given?: string) => {
    const find = jobOf(command, given);
    return withShard(command, async ({ admin }) => {
      const id = await find(admin);
      const job = await admin.find(id);
      if (!job) throw new JobNotFoundException(id);
      const steps = await admin.steps(id);
      return { json: { ...job, steps }, text: () => describeJob(job, steps) };
    });
  });
}

/** Indented, so that stored text cannot pass for a heading. */
const section = (title: string, text: string): string => `${title}\n  ${text.replaceAll('\n', '\n  ')}`;

/** A step's result can take megabytes, and `--json` gives all of it. */
function previewResult({ status, result }: StepRecord): string | null {
  if (status !== 'completed') return null;
  const limits = { maxArrayLength: LONGEST_RESULT, maxStringLength: LONGEST_RESULT };
  return clip(inspect(result, { ...limits, breakLength: Infinity, compact: true }), LONGEST_RESULT);
}

/** The error of a step that has completed is that of its undo. */
function describeStepErrors(steps: readonly StepRecord[]): string[] {
  return steps.flatMap(({ name, status, error }) => {
    const subject = status === 'completed' ? `the undo of ${quoted(name)}` : quoted(name);
    return error ? section(`Error of ${subject}`, headline(error)) : [];
  });
}

function describeSteps(steps: readonly StepRecord[]): string {
  return table(steps, {
    name: ({ name }) => name,
    kind: ({ kind }) => kind,
    status: ({ status }) => status,
    ...(steps.some(({ undo }) => undo) && { undo: ({ undo }: StepRecord) => undo }),
    started: ({ startedAt }) => moment(startedAt),
    finished: ({ finishedAt }) => moment(finishedAt),
    result: previewResult,
  });
}

function describeJob(job: JobRecord, steps: readonly StepRecord[]): string {
  const facts = grid([
    ['Job', job.id],
    ['Handler', job.handler],
    ['Queue', job.queue],
    ...Object.entries({
      Parent: job.parentId,
      After: job.after,
      Batch: job.batchId,
      Schedule: job.schedule,
      Event: job.event,
    }).filter(([, value]) => value !== null),
    ...job.tags.map((tag) => ['Tag', tag]),
    ['Status', job.waitingFor ? `${job.status}, waiting for ${REASONS[job.waitingFor]}` : job.status],
    ...(job.undo ? [['Undo', UNDOS[job.undo]]] : []),
    ['Priority', Priority[job.priority]?.toLowerCase()],
    ['Attempts', `${job.attempts} of ${job.maxAttempts}`],
    ['Created', moment(job.createdAt)],
    ['Due', moment(job.availableAt)],
    ['Started', moment(job.startedAt)],
    ['Finished', moment(job.finishedAt)],
  ]);
  const values = Object.entries({
    Payload: job.payload,
    Metadata: job.metadata,
    Headers: job.headers,
    Progress: job.progress ?? undefined,
    Result: job.result ?? undefined,
  })
    .filter(([, value]) => value !== undefined)
    .map(([title, value]) => section(title, inspect(value, { depth: null })));
  const errors = job.errors.map((error) =>
    section(`Attempt ${error.attempt}, ${moment(error.at)}`, headline(error)),
  );
  const { lastError } = job;
  const last = lastError ? [section('Last error', lastError.stack ?? headline(lastError))] : [];
  const listed =
    steps.length > 0 ? [section('Steps', describeSteps(steps)), ...describeStepErrors(steps)] : [];
  const lines = job.logs.map(({ at, attempt, text }) => [moment(at), `attempt ${attempt}`, text]);
  if (lines.length > 0) listed.push(section('Log', grid(lines)));
  return [facts, ...values, ...listed, ...errors, ...last].join('\n\n');
}
