import { pageOf } from '../core/paging.js';
import { describeTarget } from '../limits/limit-target.js';
import type { Shard } from '../nest/shard.js';
import { countHeldJobs, readWaitingKeys } from '../store/reports/held-jobs.js';
import { type LimitUsage, readLimitUsage, withUnsortedJobs } from '../store/reports/limit-usage.js';
import type { Params } from './parameters.js';

const shareUsed = ({ used, max }: LimitUsage): number => (max ? used / max : 0);

/** Those that hold the most jobs come first. */
export function viewLimits({ store }: Shard, params: Params) {
  return store.read(async (session) => {
    const { counts, isPartial } = await countHeldJobs(session);
    const limits = (await readLimitUsage(session))
      .map((limit) => ({ ...limit, held: counts.get(limit.limitKey) ?? 0 }))
      .toSorted((a, b) => b.held - a.held || shareUsed(b) - shareUsed(a));
    const page = pageOf(limits, params, ({ label }) => label);
    const unsorted = await withUnsortedJobs(
      session,
      page.rows.map(({ limitKey }) => limitKey),
    );
    return {
      ...page,
      rows: page.rows.map((limit) => ({ ...limit, holdsMore: isPartial || unsorted.has(limit.limitKey) })),
    };
  });
}

/** The limits whose numbers can be changed. Those that have been come first. */
export async function viewNumbers({ limits }: Shard, params: Params) {
  const records = (await limits.list()).map((record) => ({ ...record, name: describeTarget(record.target) }));
  return pageOf(
    records.toSorted((a, b) => Number(b.isOverridden) - Number(a.isOverridden)),
    params,
    ({ name }) => name,
  );
}

export async function viewKeys({ store }: Shard, params: Params) {
  const { keys, isPartial } = await store.read(readWaitingKeys);
  return {
    ...pageOf(
      keys.toSorted((a, b) => b.count - a.count),
      params,
      ({ key, handler }) => `${key ?? ''} ${handler}`,
    ),
    isPartial,
  };
}
