import { checkName } from '../../core/checks.js';
import { parseExactJson } from '../../core/exact-json.js';
import { InvalidInputException } from '../../core/exceptions.js';
import { describeThrown, type JobError } from '../../core/job-error.js';
import { uniqueDigest } from '../../core/job-keys.js';
import { encodePayload } from '../../core/payload.js';
import { checkPriorityText } from '../../core/priority.js';
import type { NamedJob } from '../placing/incoming-job.js';

/** A row of the inbox as it is read. A payload that is too large comes shortened. */
export interface InboxEntry {
  id: number;
  handler: string | null;
  payload: string | null;
  payloadBytes: number;
  queue: string | null;
  priority: string | null;
  hasRunAt: number | null;
  /** Null also for a `run_at` that is not a time. */
  runAt: number | null;
  uniqueKey: string | null;
}

/** A bad row makes a job too, so that the mistake is seen. That job is to be buried with `error`. */
export interface InboxJob {
  job: NamedJob;
  error?: JobError;
}

const NO_HANDLER = '(no handler)';

/** Spaces, a byte order mark and the padding of a CHAR column mean nothing, and an empty value is one that was left out. */
const given = (text: string | null): string | undefined => text?.trim() || undefined;

/** No worker can decode this, so a retry buries the job again and never runs it with a part of its payload. */
export const refusedPayload = (text: string | null): string => `Refused: ${text ?? ''}`;

function payloadOf({ payload, payloadBytes }: InboxEntry, maxBytes: number): string {
  if (payloadBytes > maxBytes) {
    throw new InvalidInputException(
      `The payload is ${payloadBytes} bytes, and maxPayloadBytes allows ${maxBytes}. Only its beginning was kept.`,
    );
  }
  const text = given(payload);
  return encodePayload(text === undefined ? undefined : parseExactJson(text, 'The payload'), maxBytes);
}

function dueAtOf({ hasRunAt, runAt }: InboxEntry): number | undefined {
  if (hasRunAt && runAt === null) throw new InvalidInputException('run_at is not a time.');
  return runAt === null ? undefined : Math.max(1, runAt);
}

/** Keeps the good columns of a bad row, so that the buried job shows them. */
export function inboxJobOf(entry: InboxEntry, maxPayloadBytes: number): InboxJob {
  const faults: string[] = [];
  const attempt = <T>(read: () => T): T | undefined => {
    try {
      return read();
    } catch (error) {
      faults.push(describeThrown(error).message);
      return undefined;
    }
  };
  const optional = <T>(text: string | null, label: string, check: (text: string, label: string) => T) =>
    given(text) === undefined ? undefined : attempt(() => check(given(text)!, label));

  const handler = attempt(() => checkName(entry.handler?.trim() ?? null, 'handler'));
  const job = {
    handler: handler ?? NO_HANDLER,
    payload: attempt(() => payloadOf(entry, maxPayloadBytes)) ?? refusedPayload(entry.payload),
    queue: optional(entry.queue, 'queue', checkName),
    priority: optional(entry.priority, 'priority', checkPriorityText),
    dueAt: attempt(() => dueAtOf(entry)),
  };
  const key = optional(entry.uniqueKey, 'unique_key', checkName);
  return {
    job: { ...job, uniqueKey: key && uniqueDigest({ handler: job.handler, key }) },
    error: faults.length > 0 ? refusalOf(faults.join(' ')) : undefined,
  };
}

export const refusalOf = (reason: string): JobError => ({
  name: 'InvalidInputException',
  message: `The inbox row is not a valid job. ${reason}`,
  stack: null,
});
