import { type Sql, sql } from '../../db/sql.js';
import { FACT_BYTES, inReads, type JobSize } from '../jobs/job-sizes.js';
import { BY_ID_IN_STATE, type JobRow, JOBS } from '../schema/entities.js';
import type { State } from '../schema/job-state.js';
import type { Store } from '../store.js';
import type { Age } from './retention.js';

export interface AgeSearch {
  /** States in which a job has ended. */
  states: readonly State[];
  condition: Sql;
  age: Age;
  now: number;
}

/** A piece of the state index, in which no job is past retention before `dueAt`. */
interface Range extends Pick<JobRow, 'state' | 'queue' | 'rank'> {
  afterId: number;
  lastId: number;
  dueAt: number;
}

const CHUNK = 1000;
const NO_END = Number.MAX_SAFE_INTEGER;

/**
 * Finds the jobs that are past retention. It goes by the state index, so it never reads a pending or buried job.
 *
 * It divides the ended jobs into ranges, and reads a range again only when its first job is due to go. A job that
 * ends later is kept for the shortest retention at least, so the ranges hold for that long, and are then made anew.
 *
 * For example, jobs 1 to 500,000 are kept for a year, and the rest for a week. The first search reads the 500,000.
 * For a week, the searches that follow read only the range in which jobs are turning a week old.
 */
export class OldJobs {
  private known: { ranges: Range[]; madeAt: number; version: string } | undefined;

  /** Yields ids in chunks, some empty. It takes no locks. A search that is not run to its end is forgotten. */
  async *find(store: Store, search: AgeSearch): AsyncGenerator<number[]> {
    const { age, now } = search;
    const { known } = this;
    const holds = known?.version === age.version && now >= known.madeAt && now < known.madeAt + age.leastMs;
    if (!holds && (await areAllYoung(store, search))) return;

    const kept: Range[] = [];
    for await (const range of holds ? known.ranges : wholeRanges(store, search.states)) {
      if (range.dueAt > now) kept.push(range);
      else yield* readRange(store, search, range, kept);
    }
    this.known = { ranges: kept, madeAt: holds ? known.madeAt : now, version: age.version };
  }
}

/** Saves a new table with thousands of queues a look at each. */
async function areAllYoung(store: Store, { age, now }: AgeSearch): Promise<boolean> {
  const [first] = await store.read((session) =>
    session.all<{ oldest: number | null }>(sql`
      SELECT MIN(created_at) AS oldest FROM (SELECT created_at FROM ${JOBS} ORDER BY id LIMIT 100) AS head`),
  );
  return (first!.oldest ?? now) + age.leastMs > now;
}

/** Yields one range for each state, queue and priority that has jobs, hopping from one to the next. */
async function* wholeRanges(store: Store, states: readonly State[]): AsyncGenerator<Range> {
  for (const state of states) {
    const firstOf = async (rest: Sql) => {
      const rows = await store.read((session) =>
        session.all<Pick<JobRow, 'queue' | 'rank'>>(sql`
          SELECT queue, priority_rank FROM ${JOBS.by('state')} WHERE state = ${state} AND ${rest} ORDER BY queue, priority_rank LIMIT 1`),
      );
      return rows[0];
    };
    for (let next = await firstOf(sql`queue > ''`); next;) {
      const { queue, rank } = next;
      yield { state, queue, rank, afterId: 0, lastId: NO_END, dueAt: 0 };
      next =
        (await firstOf(sql`queue = ${queue} AND priority_rank > ${rank}`)) ??
        (await firstOf(sql`queue > ${queue}`));
    }
  }
}

/** Yields the old jobs of a range, and adds what is left of it to `kept`. */
async function* readRange(
  store: Store,
  { condition, age, now }: AgeSearch,
  range: Range,
  kept: Range[],
): AsyncGenerator<number[]> {
  for (let { afterId } = range; afterId < range.lastId;) {
    const jobs = await store.read((session) =>
      session.all<JobSize & { createdAt: number; keptUntil: number }>(sql`
        SELECT id, ${FACT_BYTES} AS bytes, created_at,
          COALESCE(NULLIF(finished_at, 0), created_at) + ${age.ofJob} AS kept_until
        FROM ${JOBS.by('state')}
        WHERE state = ${range.state} AND queue = ${range.queue} AND priority_rank = ${range.rank}
          AND id > ${afterId} AND id <= ${range.lastId} AND ${condition}
        ORDER BY ${BY_ID_IN_STATE} LIMIT ${CHUNK}`),
    );
    const old = jobs.filter((job) => job.keptUntil <= now);
    yield* old.length > 0 ? inReads(old) : [[]];

    const soonest = Math.min(...jobs.map((job) => job.createdAt)) + age.leastMs;
    if (jobs.length === CHUNK && soonest > now) {
      // Ids rise with time, so a whole chunk of young jobs has no older ones behind it.
      kept.push({ ...range, afterId, dueAt: soonest });
      return;
    }
    const lastId = jobs.length === CHUNK ? jobs.at(-1)!.id : range.lastId;
    const ends = jobs.map((job) => job.keptUntil).filter((time) => time > now);
    if (ends.length > 0) kept.push({ ...range, afterId, lastId, dueAt: Math.min(...ends) });
    afterId = lastId;
  }
}
