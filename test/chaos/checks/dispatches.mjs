// Each check yields a sentence for every violation that it finds.
import { groupBy, lossesOf } from '../history.mjs';

export function* storedAsAcknowledged({ offers, runs, byId }) {
  for (const { name, size, jobs, acknowledged, isRolledBack, uniqueKey, debounceKey } of offers) {
    const dispatch = `Dispatch ${name} of ${size} jobs`;
    if (jobs.length !== 0 && jobs.length !== size) yield `${dispatch} stored ${jobs.length}.`;
    if (isRolledBack && jobs.length > 0) yield `${dispatch} was rolled back, yet stored.`;
    if (!acknowledged || uniqueKey || debounceKey) continue;
    if (jobs.length === 0) yield `${dispatch} was acknowledged, and is gone.`;
    if (!Array.isArray(acknowledged.answer)) continue;
    for (const [at, id] of acknowledged.answer.entries())
      if (byId.get(id)?.payload.tag !== `${name}.${at}`)
        yield `${dispatch} was given ${id}, which is not its job.`;
  }
  for (const { id } of runs) if (!byId.has(id)) yield `Job ${id} ran, but was never committed.`;
}

function mayBeCancelled({ id, offer, payload, errors }, byId) {
  // A debounced job gives way to a later one with its key and a newer payload.
  const successor = byId.get(Number(/^Job (\d+) has a newer payload/.exec(errors.at(-1)?.message)?.[1]));
  if (successor)
    return (
      successor.id > id &&
      successor.payload.debounceKey === payload.debounceKey &&
      successor.payload.version > payload.version
    );
  if (offer?.allowsFailures === false) return offer.jobs.some(({ state }) => state === 'buried');
  return offer?.mayBeCancelled;
}

function hasUsedItsAttempts(job) {
  const isLast = ({ attempt }) => attempt === job.maxAttempts;
  return job.runs.some((run) => isLast(run) && run.outcome === 'threw') || lossesOf(job).some(isLast);
}

export function* everyJobEnds({ jobs, byTag, byId, records }) {
  for (const job of jobs) {
    const prerequisite = job.payload.after && byTag.get(job.payload.after);
    const isRight = {
      completed: true,
      buried: hasUsedItsAttempts(job) || job.offer?.mayBeBuried,
      cancelled: mayBeCancelled(job, byId),
      blocked: prerequisite?.state === 'buried' || prerequisite?.state === 'blocked',
    }[job.state];
    if (!isRight)
      yield `Job ${job.id} (${job.offer?.scenario ?? job.handler}) is ${job.state} without cause.`;
  }
  for (const { id } of records('cancelled'))
    if (byId.get(id)?.state !== 'cancelled') yield `Job ${id} was cancelled, and is ${byId.get(id)?.state}.`;
}

export function* dependentsWait({ jobs, byTag }) {
  for (const { id, payload, runs } of jobs.filter((job) => job.payload.after && job.runs.length > 0)) {
    const prerequisite = byTag.get(payload.after);
    const completion = prerequisite?.runs.find(({ run }) => run === prerequisite.result);
    if (!runs.every(({ at }) => at >= completion?.endedAt))
      yield `Job ${id} started before job ${prerequisite?.id} had completed.`;
  }
}

export function* uniqueKeysHold({ offers, jobs, byId }) {
  for (const { name, at, uniqueKey, acknowledged } of offers) {
    if (!uniqueKey || !acknowledged) continue;
    const holder = byId.get(acknowledged.answer[0]);
    if (holder?.payload.uniqueKey !== uniqueKey) yield `Dispatch ${name} was given a job without its key.`;
    else if (holder.settlements.some((settled) => settled.at < at))
      yield `Dispatch ${name} was turned away for job ${holder.id}, which had ended.`;
  }
  for (const holders of groupBy(jobs, ({ payload }) => payload.uniqueKey).values()) {
    for (const [at, next] of holders.slice(1).entries()) {
      const completion = holders[at].runs.find(({ run }) => run === holders[at].result);
      if ((next.offer.acknowledged ?? next.runs[0])?.at < completion?.endedAt)
        yield `Job ${next.id} was stored while job ${holders[at].id} held its key.`;
    }
  }
}

export function* debounceKeepsTheLastUpdate({ offers, byId }) {
  const updates = offers.filter(({ acknowledged }) => acknowledged);
  for (const [key, group] of groupBy(updates, ({ debounceKey }) => debounceKey)) {
    const { version, acknowledged } = group.at(-1);
    const job = byId.get(acknowledged.answer[0]);
    // A later update may have been stored without its acknowledgement.
    const seen = job?.state === 'buried' ? job.payload : job?.runs.find(({ run }) => run === job.result);
    if (!(seen?.version >= version)) yield `Update ${version} of ${key} never ran.`;
  }
}
