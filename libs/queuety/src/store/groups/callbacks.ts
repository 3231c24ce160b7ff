import { checkCount, checkName } from '../../core/checks.js';
import { withBatchId } from '../encryption/sealed-jobs.js';
import type { NewJob } from '../placing/insert-jobs.js';
import { flipPriority, RANKS, Unresolved } from '../schema/job-state.js';
import { fieldsOf, parseStored } from '../schema/stored-json.js';
import { withOptions } from '../schema/stored-options.js';

export type Callbacks = Partial<Record<'onSuccess' | 'onFailure' | 'onFinish', NewJob>>;

/**
 * Returns the jobs for the named callbacks of a batch, and the stored text without them. A damaged callback makes no
 * job and stays in the text, where it can be looked at.
 */
export function takeCallbacks(
  text: string,
  names: readonly (keyof Callbacks)[],
  batchId: number,
): { jobs: NewJob[]; rest: string } {
  const stored = fieldsOf(parseStored(text));
  const jobs: NewJob[] = [];
  for (const name of names) {
    const job = name in stored && toJob(fieldsOf(stored[name]), batchId);
    if (!job) continue;
    jobs.push(job);
    delete stored[name];
  }
  return { jobs, rest: jobs.length > 0 ? JSON.stringify(stored) : text };
}

function toJob(stored: Record<string, unknown>, batchId: number): NewJob | undefined {
  const { priority, seal } = stored;
  const options = typeof stored.options === 'string' ? stored.options : null;
  if (typeof priority !== 'number' || !RANKS.includes(flipPriority(priority))) return undefined;
  try {
    return {
      handler: checkName(stored.handler, 'handler'),
      queue: checkName(stored.queue, 'queue'),
      // The payload is only complete now, so a worker works out the keys. Schema version 2 stored `queueGuessed`.
      unresolved:
        stored.unresolved === Unresolved.All || stored.queueGuessed ? Unresolved.All : Unresolved.AllButQueue,
      hasLimits: true,
      priority,
      maxAttempts: checkCount(stored.maxAttempts, 'maxAttempts'),
      attemptsPinned: Boolean(stored.attemptsPinned),
      // The process that ends the batch may lack the keys.
      ...(typeof seal === 'string'
        ? { seal, payload: String(stored.payload), options: withOptions({ options }, { batchId }) }
        : { payload: withBatchId(String(stored.payload), batchId), options }),
    };
  } catch {
    return undefined;
  }
}
