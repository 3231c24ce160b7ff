import { HANDLERS_WITH_STEPS } from './settings.mjs';

const ENDED = ['completed', 'buried', 'cancelled'];
const CLAIM = ['state', 'attempts', 'workerId', 'claim', 'availableAt'];

const tagsOf = (jobs) => new Map([...jobs.values()].map((job) => [job.payload.tag, job]));

/**
 * What a failover to a lagging replica excuses. `committed` holds the jobs of the old primary at its end, and `kept`
 * those of the replica at its promotion. A record is undone only if it is from before the promotion, and reports a
 * commit that the first has and the second lacks. All else is checked as if there had been no failover.
 *
 * Example: job 7 was dispatched and claimed in the lag, and a new job 7 comes afterwards. The old dispatch and its run
 * are undone. If that run's result lands on the new job, no run of that job explains it, which is a violation.
 */
export function modelLostCommits(
  { caughtUpAt, promotedAt = -Infinity, kept = new Map(), committed = new Map() } = {},
  offers,
) {
  const [keptByTag, committedByTag] = [tagsOf(kept), tagsOf(committed)];
  const lostState = (was, is, states) => states.includes(was?.state) && !states.includes(is?.state);
  const isJobEndLost = (id) => lostState(committed.get(id), kept.get(id), ENDED);
  const lostBurial = ({ tag }) => lostState(committedByTag.get(tag), keptByTag.get(tag), ['buried']);
  // The servers' steps and events are not compared, so all of those in the lag are excused.
  const isInLag = ({ at }) => at >= caughtUpAt;
  const reportsLostCommit = {
    outcome: isInLag,
    sent: isInLag,
    effect: isInLag,
    round: isInLag,
    start: ({ id, attempt }) => committed.has(id) && attempt > (kept.get(id)?.attempts ?? 0),
    settled: ({ id }) => isJobEndLost(id),
    cancelled: ({ id }) => lostState(committed.get(id), kept.get(id), ['cancelled']),
    'failed-hook': lostBurial,
    'catch-hook': lostBurial,
    acknowledged({ name, answer }) {
      const { uniqueKey, debounceKey, version = 0 } = offers.get(name);
      if (!uniqueKey && !debounceKey) return committedByTag.has(`${name}.0`) && !keptByTag.has(`${name}.0`);
      const hasIt = (jobs) => jobs.has(answer[0]) && (jobs.get(answer[0]).payload.version ?? 0) >= version;
      return hasIt(committed) && !hasIt(kept);
    },
  };
  return {
    promotedAt,
    isJobEndLost,
    /** The undo ran before the promotion, and the replica has no record of it. It may run again, or turn out not to be due. */
    isUndoLost: ({ at, tag, name }) =>
      at < promotedAt && committedByTag.has(tag) && !keptByTag.get(tag)?.undoneSteps.includes(name),
    /** The chunks that only the old primary has. */
    lostChunksOf: (tag) =>
      committedByTag.get(tag)?.chunks.slice(keptByTag.get(tag)?.chunks.length ?? 0) ?? [],
    isUndone: (record) => record.at < promotedAt && Boolean(reportsLostCommit[record.type]?.(record)),
    /** Returns the job as the old primary had given it to a worker, if the replica does not know of that claim. */
    lostClaimOf(tag) {
      const [job, known] = [committedByTag.get(tag), keptByTag.get(tag)];
      return job?.state === 'processing' && CLAIM.some((field) => job[field] !== known?.[field])
        ? job
        : undefined;
    },
    /** The replica has the claim of this attempt and not its end. So the attempt may be taken back and repeated. */
    isEndLost(id, attempt) {
      const job = kept.get(id);
      // A finished step restarts the count of attempts.
      if (
        job?.state !== 'processing' ||
        (!HANDLERS_WITH_STEPS.includes(job.handler) && job.attempts !== attempt)
      )
        return false;
      return CLAIM.some((field) => job[field] !== committed.get(id)[field]);
    },
  };
}
