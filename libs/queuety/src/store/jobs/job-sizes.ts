import { chunks, idsOf } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { raw, type Sql, sql } from '../../db/sql.js';
import { JOBS, LOGS } from '../schema/entities.js';

// A job holds anything from a few bytes to megabytes, so a read of many jobs asks for their sizes first.

/** Decoded values can take ten times the memory of their text, and a process may have a heap of 256 MiB. */
export const BYTES_PER_READ = 8 * 2 ** 20;

export interface JobSize {
  id: number;
  bytes: number;
}

export const bytesIn = (column: string): Sql => sql`COALESCE(OCTET_LENGTH(${raw(column)}), 0)`;

/** What `lockJobs` reads. */
export const FACT_BYTES = sql`${bytesIn('errors')} + ${bytesIn('options')}`;

/** What a search reads. */
export const SEARCHED_BYTES = sql`payload_length + ${FACT_BYTES}`;

/** What a `JobRecord` holds. */
export const RECORD_BYTES = sql`${SEARCHED_BYTES} + ${bytesIn('progress')} + ${bytesIn('result')}
  + COALESCE((SELECT SUM(OCTET_LENGTH(line)) FROM ${LOGS.by('job')} WHERE job_id = job.id), 0)`;

/** In the order of `ids`. A job that does not exist has no bytes. */
export async function readSizes(session: Session, ids: readonly number[], measure: Sql): Promise<JobSize[]> {
  const rows = await selectEach<JobSize>(
    session,
    ids,
    (slice) =>
      sql`SELECT id, ${measure} AS bytes FROM ${JOBS.by(undefined, 'AS job')} WHERE id IN (${slice})`,
  );
  // MySQL gives a sum as a decimal, which arrives as text.
  const sizes = new Map(rows.map(({ id, bytes }) => [id, Number(bytes)]));
  return ids.map((id) => ({ id, bytes: sizes.get(id) ?? 0 }));
}

/** Cuts the jobs, in their order, into the ids of one read each. A job that is larger than a read goes alone. */
export function inReads(jobs: readonly JobSize[], mostJobs = Infinity): number[][] {
  return chunks(jobs, mostJobs, ({ bytes }) => bytes, BYTES_PER_READ).map(idsOf);
}
