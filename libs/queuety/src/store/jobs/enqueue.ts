import { idsOf } from '../../core/collections.js';
import { InvalidInputException } from '../../core/exceptions.js';
import { deadlineOf } from '../../core/expiry.js';
import { updateRows } from '../rows.js';
import { JOBS } from '../schema/entities.js';
import { isPending, State } from '../schema/job-state.js';
import { SKIP_LOCKED } from '../sql.js';
import type { Transaction } from '../transaction.js';
import { setDeadlines } from './deadlines.js';
import { insertJobs, isKeyedOrExpiring, type NewJob, statementsOf } from './insert-jobs.js';
import { type JobFacts, lockJobs, readStates } from './job-facts.js';
import { linkDependents } from './link-dependents.js';
import { makePending } from './make-pending.js';
import { chooseSeparate, dropOldPayloads, isLarge, IN_PAYLOADS, writePayloads } from './payloads.js';
import { recordReplacements } from './replacements.js';
import { orderOf, withOrderOf } from './stored-options.js';
import { isUnderWay } from './under-way.js';
import { assignKeys, lockKeys, readCommittedHolders } from './unique-keys.js';

export const isPlain = (job: NewJob): boolean => !job.uniqueKey && !job.afterId;

export function takesOneStatement(jobs: readonly NewJob[]): boolean {
  return (
    jobs.every(isPlain) &&
    !jobs.some((job) => isLarge(job) || isKeyedOrExpiring(job)) &&
    statementsOf(jobs).length === 1
  );
}

/** Stores the jobs and gives an id for each: its own, or that of the job that holds its key. */
export async function enqueue(
  tx: Transaction,
  given: readonly NewJob[],
  forKeys = { waits: true },
): Promise<number[]> {
  if (given.every(isPlain)) return insertJobs(tx, given);

  const jobs = await checkPrerequisites(tx, given);
  const keyed = new Map<string, NewJob>();
  for (const job of jobs) {
    if (job.uniqueKey && (job.debounced || !keyed.has(job.uniqueKey))) keyed.set(job.uniqueKey, job);
  }
  const unique = [...keyed].flatMap(([digest, job]) => (job.debounced ? [] : digest));
  const committed = await readCommittedHolders(tx, unique);
  const { held, buried } = await lockKeys(
    tx,
    [...keyed.keys()].filter((digest) => !committed.has(digest)),
    forKeys,
  );
  const holders = new Map([...committed, ...held]);
  const earlier = new Map([...holders, ...buried]);
  await debounce(tx, keyed, holders);

  const fresh = jobs.filter(
    (job) => !job.uniqueKey || (keyed.get(job.uniqueKey) === job && !holders.has(job.uniqueKey)),
  );
  const freshIds = await insertJobs(tx, fresh);
  const ids = new Map(fresh.map((job, at) => [job, freshIds[at]!]));
  const keys = fresh.flatMap((job) => (job.uniqueKey ? { digest: job.uniqueKey, jobId: ids.get(job)! } : []));
  assignKeys(tx, keys);
  recordReplacements(
    tx,
    keys
      .filter(({ digest }) => keyed.get(digest)!.debounced && earlier.has(digest))
      .map(({ digest, jobId }) => ({ jobId: earlier.get(digest)!, successorId: jobId })),
  );
  for (const { digest, jobId } of keys) holders.set(digest, jobId);

  // Linking locks the prerequisite. Its worker must not wait for a caller's commit, so then a worker links.
  if (!tx.readOutside) {
    const dependents = fresh.filter((job) => job.afterId).map((job) => ids.get(job)!);
    await linkDependents(tx, await lockJobs(tx, dependents));
  }
  return jobs.map((job) => (job.uniqueKey ? holders.get(job.uniqueKey)! : ids.get(job)!));
}

/** For a dispatch on Queuety's own connections, which must not all end up waiting for one key. */
export function enqueueUnlessBusy(jobs: readonly NewJob[]): (tx: Transaction) => Promise<number[]> {
  return (tx) => enqueue(tx, jobs, { waits: false });
}

async function checkPrerequisites(tx: Transaction, jobs: readonly NewJob[]): Promise<NewJob[]> {
  const states = await readStates(
    tx,
    jobs.flatMap((job) => job.afterId ?? []),
  );
  return jobs.map((job) => {
    if (!job.afterId) return job;
    if (!states.has(job.afterId)) {
      throw new InvalidInputException(
        `after(${job.afterId}) names no job. It never existed, or it was deleted or purged.`,
      );
    }
    return states.get(job.afterId) === State.Completed ? { ...job, afterId: undefined } : job;
  });
}

/**
 * Gives waiting holders their new payload and delay. One that has started, is being claimed, or would have to change its
 * order loses its key.
 */
async function debounce(
  tx: Transaction,
  keyed: Map<string, NewJob>,
  holders: Map<string, number>,
): Promise<void> {
  const contested = [...holders].filter(([digest]) => keyed.get(digest)!.debounced);
  if (contested.length === 0) return;
  const ids = contested.map(([, id]) => id);
  // A caller's transaction may keep its locks for long, and a worker needs the lock of a job that it is running, or of
  // a blocked job when the job ahead ends.
  const states = tx.readOutside && (await readStates(tx, ids));
  const locked = await lockJobs(
    tx,
    ids.filter((id) => states?.get(id) !== State.Blocked && states?.get(id) !== State.Processing),
    SKIP_LOCKED,
  );
  const update = ({ uniqueKey }: { uniqueKey: string | null }): NewJob => keyed.get(uniqueKey!)!;
  const waiting = locked.filter(
    (job) => isPending(job.state) && job.attempts === 0 && !isUnderWay(job) && keepsOrder(job, update(job)),
  );
  for (const [digest] of contested) holders.delete(digest);
  for (const job of waiting) holders.set(job.uniqueKey!, job.id);

  const [now, separate] = await Promise.all([
    tx.now(),
    chooseSeparate(tx, waiting.map(update)),
    dropOldPayloads(tx, idsOf(waiting)),
  ]);
  writePayloads(
    tx,
    waiting
      .filter((job) => separate.has(update(job)))
      .map((job) => ({ jobId: job.id, payload: update(job).payload })),
  );
  updateRows(tx.session, JOBS, waiting, {
    payload: (job) => (separate.has(update(job)) ? IN_PAYLOADS : update(job).payload),
    payloadLength: (job) => update(job).payload.length,
    options: (job) => withOrderOf(job, update(job).options),
    // A worker may have leased it for the old payload.
    claim: 0,
    leasedUntil: 0,
  });
  tx.afterCommit.leftLists = waiting.flatMap((job) => (job.state === State.Held ? job.waitList! : []));
  const due = waiting.map((job) => {
    const { delayMs, maxWaitMs = Infinity, expiry } = update(job);
    return { ...job, expiry, availableAt: Math.min(now + delayMs!, job.createdAt + maxWaitMs) };
  });
  setDeadlines(
    tx,
    due.flatMap(({ id, expiry, availableAt }) =>
      expiry ? { id, expiresAt: deadlineOf(expiry, availableAt) } : [],
    ),
  );
  const isBlocked = ({ state }: JobFacts): boolean => state === State.Blocked;
  updateRows(tx.session, JOBS, due.filter(isBlocked), { availableAt: (job) => job.availableAt });
  await makePending(
    tx,
    due.filter((job) => !isBlocked(job)),
  );
}

/** A dispatcher that does not know the order key leaves the job where it is. */
const keepsOrder = (job: JobFacts, update: NewJob): boolean =>
  update.orderKey === undefined || orderOf(update) === orderOf(job);
