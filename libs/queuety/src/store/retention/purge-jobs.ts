import type { JobFilter } from '../../core/job-record.js';
import { NOTHING } from '../../db/sql.js';
import { areOpen } from '../filters/open-jobs.js';
import { keepMatches, walkJobs, walkToEnd } from '../filters/walk-jobs.js';
import { lockJobs } from '../jobs/job-facts.js';
import { endJobs } from '../lifecycle/end-jobs.js';
import { linkAllDependents } from '../lifecycle/promote-due.js';
import { changeFreeJobs } from '../limits/lock-free-jobs.js';
import { State, STATES_OF } from '../schema/job-state.js';
import { withoutAwaited } from '../steps/families.js';
import type { Store } from '../store.js';
import { OldJobs } from './old-jobs.js';
import { fixedAge, readRetention, type Retention } from './retention.js';

/**
 * Deletes matching jobs that ended (or, if pending, were made) that many milliseconds ago, or are past retention.
 * Yields each chunk's count. A caller that purges again and again keeps one `old` for its filter.
 */
export async function* purgeJobs(
  store: Store,
  filter: JobFilter,
  olderThan: number | Retention,
  { old = new OldJobs(), isDryRun = false } = {},
): AsyncGenerator<number> {
  const states = filter.status ? STATES_OF[filter.status] : [State.Completed, State.Cancelled];
  const now = await store.now();
  let chunks: AsyncGenerator<number[]>;
  if (typeof olderThan === 'number' && areOpen(states)) {
    chunks = (isDryRun ? walkJobs : walkToEnd)(store, { states, search: filter, endedBy: now - olderThan });
  } else {
    const age =
      typeof olderThan === 'number'
        ? fixedAge(olderThan)
        : await store.read((session) => readRetention(session, olderThan));
    chunks = old.find(store, { states, filter, age, now });
  }
  for await (const found of chunks) {
    const ids = await keepMatches(store, found, filter);
    if (ids.length === 0) {
      // The caller may want to stop in a long search too.
      yield 0;
      continue;
    }
    if (isDryRun) {
      yield await store.transact(
        async (tx) => (await withoutAwaited(tx.session, await lockJobs(tx, ids, NOTHING))).length,
      );
      continue;
    }
    await linkAllDependents(store);
    yield await changeFreeJobs(store, ids, async (tx, free) => {
      const locked = free.filter((job) => states.includes(job.state));
      const jobs = await withoutAwaited(tx.session, locked);
      await endJobs(
        tx,
        jobs.map((job) => ({ job, as: 'deleted' })),
      );
      return jobs.length;
    });
  }
}
