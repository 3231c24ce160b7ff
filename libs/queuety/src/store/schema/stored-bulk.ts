import type { StoredBulk } from '../../core/bulk.js';
import { rememberedDigest } from '../../core/digest.js';
import type { JobRow } from './entities.js';
import { fieldsOf, parseStored } from './stored-json.js';

/** Most jobs lack the option, and their text is not parsed. A job whose option is damaged counts as having none. */
export function bulkOf({ options }: Pick<JobRow, 'options'>): StoredBulk | undefined {
  if (!options?.includes('"bulk"')) return undefined;
  const { size, waitMs, key } = fieldsOf(fieldsOf(parseStored(options)).bulk);
  const isWhole = Number.isSafeInteger(size) && (size as number) > 0 && Number.isSafeInteger(waitMs);
  return isWhole && typeof key === 'string' ? ({ size, waitMs, key } as StoredBulk) : undefined;
}

/** The list on which a job of a bulk handler gathers with the jobs that may share its call. */
export function bulkListOf(job: Pick<JobRow, 'handler' | 'queue' | 'options'>): string | undefined {
  const bulk = bulkOf(job);
  if (!bulk) return undefined;
  const { handler, queue } = job;
  return rememberedDigest(`bulk ${queue.length}:${queue}${handler.length}:${handler}${bulk.key}`);
}
