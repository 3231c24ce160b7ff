import type { JobRow } from '../schema/entities.js';

/**
 * A job is under way from its first durable call until it ends. Part of its work is done then, so the rules for a job
 * that starts afresh at each attempt do not fit it. These hold instead, also while it is pending between two runs:
 *
 * - It keeps its keys: `WithoutOverlapping`, `overlap: 'buffer'` and `debounce`, like its unique and order keys. Other
 *   limits count it only while it runs.
 * - A later dispatch with its debounce key neither changes nor cancels it, and waits for it to end.
 * - It has paid for its first run. A later run spends the job's cost only if it does new work.
 * - Its attempts and its timeout count from its last finished call.
 *
 * Example: a debounced job has charged a card, and sleeps. A new dispatch makes a second job, which starts after the
 * first has shipped. Had the first job failed before any durable call, its retry would have been cancelled instead.
 *
 * The row shows it once the run that made the call has been settled, or its worker has been found lost.
 */
export const isUnderWay = ({ awaits }: Pick<JobRow, 'awaits'>): boolean => awaits !== null;
