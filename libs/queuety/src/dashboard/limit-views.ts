import { pageOf } from '../core/paging.js';
import type { Session } from '../db/driver.js';
import { describeTarget, parseTarget } from '../limits/limit-target.js';
import type { Shard } from '../nest/shard.js';
import { countHeldJobs, readWaitingKeys } from '../store/reports/held-jobs.js';
import {
  type LimitUsage,
  readLimitTargets,
  readLimitUsage,
  withUnsortedJobs,
} from '../store/reports/limit-usage.js';
import type { Params } from './parameters.js';

const shareUsed = ({ used, max }: LimitUsage): number => (max ? used / max : 0);

/** Names each limit as the code declares it, and numbers the limits in place of their keys, which are plain hashes. */
async function withoutKeys<Limit extends LimitUsage>(
  session: Session,
  limits: Limit[],
  declared: Set<string>,
) {
  const targets = await readLimitTargets(session, [...declared]);
  return limits.map((limit, at) => {
    const target = targets.get(limit.limitKey);
    const label = target ? describeTarget(parseTarget(target)) : 'A limit with a hidden name';
    return { ...limit, limitKey: String(at), label };
  });
}

/** Those that hold the most jobs come first. */
export async function viewLimits({ store, limits: admin }: Shard, params: Params) {
  const declared = params.withoutUserData && (await admin.declared());
  return store.read(async (session) => {
    const { counts, isPartial } = await countHeldJobs(session);
    const limits = (await readLimitUsage(session))
      .map((limit) => ({ ...limit, held: counts.get(limit.limitKey) ?? 0 }))
      .toSorted((a, b) => b.held - a.held || shareUsed(b) - shareUsed(a));
    const listed = declared ? await withoutKeys(session, limits, declared) : limits;
    const page = pageOf(listed, params, ({ label }) => label);
    const keys = new Map(listed.map((limit, at) => [limit, limits[at]!.limitKey]));
    const keyOf = (limit: (typeof listed)[number]): string => keys.get(limit)!;
    const unsorted = await withUnsortedJobs(session, page.rows.map(keyOf));
    return {
      ...page,
      rows: page.rows.map((limit) => ({ ...limit, holdsMore: isPartial || unsorted.has(keyOf(limit)) })),
    };
  });
}

/** The limits whose numbers can be changed. Those that have been come first. */
export async function viewNumbers({ limits }: Shard, params: Params) {
  const records = (await limits.list({ onlyDeclared: params.withoutUserData })).map((record) => ({
    ...record,
    name: describeTarget(record.target),
  }));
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
