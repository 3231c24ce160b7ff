import { distinct } from '../../core/collections.js';
import { updateRows } from '../../db/rows.js';
import { NOW, SKIP_LOCKED, sql } from '../../db/sql.js';
import { type Fence, FETCHED_COLUMNS, type FetchedJob } from '../jobs/fetched-job.js';
import { isLastAttempt } from '../lifecycle/end-attempts.js';
import { frontOf } from '../limits/list-fronts.js';
import { JOBS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';
import { chooseLeaders, lockLists } from '../bulk/leaders.js';

/** What a leader asks of its list when it is admitted. */
export interface CallRequest {
  list: string;
  /** The most followers. It is zero for a leader that will not run, or that must run alone. */
  count: number;
  /** The most that their payloads may take together. */
  bytes: number;
  /** What the worker's config gives the handler's jobs, if it gives a number. */
  maxAttempts: number | undefined;
}

/**
 * Claims the followers of leaders that this transaction has just claimed, and chooses each list's next leader. Returns the
 * followers of each call. Their attempts are as claimed, and their state is as it was, so that their limits can be planned.
 */
export async function claimFollowers(
  tx: Transaction,
  calls: readonly CallRequest[],
  { workerId, claim }: Fence,
): Promise<FetchedJob[][]> {
  const { session } = tx;
  const lists = calls.map(({ list }) => list);
  lockLists(tx, lists);
  const fronts = await Promise.all(
    calls.map(({ list, count }, at) =>
      // A list has two leaders only after damage by hand. Both would read the same jobs, so the second goes alone.
      count === 0 || lists.indexOf(list) < at
        ? []
        : session.all<FetchedJob>(
            sql`SELECT ${FETCHED_COLUMNS} ${frontOf({ digest: list, length: count })} ${SKIP_LOCKED}`,
          ),
    ),
  );
  const followers = fronts.map((front, at) => chooseFollowers(front, calls[at]!));
  updateRows(session, JOBS, followers.flat(), {
    state: State.Processing,
    workerId,
    claim,
    startedAt: NOW,
    attempts: sql`attempts + 1`,
    maxAttempts: (job) => job.maxAttempts,
    meteredAt: null,
    waitList: null,
    waitOrder: null,
  });
  await chooseLeaders(tx, distinct(lists));
  return followers;
}

/**
 * A job that may have killed a worker stays behind if one more crash would bury it. It soon leads the list, and then runs
 * alone. So if one job of 500 kills its workers, each of the 500 gets its last attempt by itself, and only that one is buried.
 */
function chooseFollowers(front: readonly FetchedJob[], { bytes, maxAttempts }: CallRequest): FetchedJob[] {
  const followers: FetchedJob[] = [];
  let left = bytes;
  for (const job of front) {
    job.attempts++;
    if (!job.attemptsPinned) job.maxAttempts = maxAttempts ?? job.maxAttempts;
    if (job.losses > 0 && isLastAttempt(job)) continue;
    if ((left -= job.payloadLength) < 0) break;
    followers.push(job);
  }
  return followers;
}
