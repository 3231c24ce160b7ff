import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { sql } from '../../db/sql.js';
import { vaultOf } from '../encryption/vault-of.js';
import type { JobSearch } from '../filters/job-filter.js';
import { type JobRow, JOBS } from '../schema/entities.js';
import { listJobIds } from './list-jobs.js';

export type BuriedJob = Pick<JobRow, 'id' | 'handler' | 'finishedAt'> & { errorGroup: string };

/** No index holds the error, so each job costs a row read, and they are looked at this many at a time. */
const BURIED_PER_STRETCH = 4000;

/** The buried jobs right below `before`, or right above `after`, newest first. The next stretch that way is beyond `next`. */
export async function readBuriedStretch(
  session: Session,
  filter: Pick<JobSearch, 'queue' | 'before' | 'after'>,
): Promise<{ jobs: BuriedJob[]; next: number | null }> {
  const ids = await listJobIds(
    session,
    { ...filter, status: 'buried' },
    filter.after === undefined ? 'newest' : 'oldest',
    BURIED_PER_STRETCH + 1,
  );
  const jobs = await selectEach<BuriedJob>(
    session,
    ids.slice(0, BURIED_PER_STRETCH),
    (slice) => sql`
      SELECT id, handler, finished_at, error_group FROM ${JOBS.by()}
      WHERE id IN (${slice}) AND error_group IS NOT NULL`,
  );
  return {
    jobs: jobs
      .map((job) => ({ ...job, errorGroup: vaultOf(session).reveal(job.errorGroup) }))
      .toSorted((a, b) => b.id - a.id),
    next: ids.length > BURIED_PER_STRETCH ? ids[BURIED_PER_STRETCH - 1]! : null,
  };
}
