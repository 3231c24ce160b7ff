import { lossesOf, repeatsOf } from '../history.mjs';
import { SLACK_MS } from '../losses.mjs';
import { HANDLERS_WITH_STEPS } from '../settings.mjs';

export function* repeatsOnlyAfterALoss({ jobs, lostAt }) {
  for (const job of jobs) {
    for (const { earlier, later } of repeatsOf(job)) {
      if (earlier.mayRepeat) continue;
      const from = earlier.at - SLACK_MS;
      if (earlier.attempt === later.attempt && earlier.outcome !== 'released')
        yield `Job ${job.id} ran twice as attempt ${later.attempt}.`;
      else if (lostAt(earlier.pid, from, Math.max(earlier.at, later.at)) === undefined)
        yield `Job ${job.id} ran again at ${later.at}, though process ${earlier.pid} was not lost.`;
    }
    if (job.runs.some(({ attempt }) => attempt > job.maxAttempts))
      yield `Job ${job.id} ran past maxAttempts.`;
  }
}

/** Also covers jobs that a worker had claimed and not started, which the trace cannot show. */
export function* liveWorkersKeepTheirJobs({ jobs, lostAt, isEndLost }) {
  for (const job of jobs) {
    for (const { message, at, attempt } of lossesOf(job)) {
      const pid = Number(/process (\d+)/.exec(message)?.[1]);
      if (lostAt(pid, at, at) === undefined && !isEndLost(job.id, attempt))
        yield `Job ${job.id} was taken from a live worker at ${at}. ${message}`;
    }
  }
}

export function* settledOnceByTheClaimHolder({ jobs }) {
  for (const job of jobs) {
    const { id, state, runs, settlements, result } = job;
    if (settlements.length > 1) yield `Job ${id} was settled ${settlements.length} times.`;
    for (const { as } of settlements)
      if (as !== state) yield `Job ${id} was settled as ${as}, and is ${state}.`;
    // A workflow's runs are traced by their steps.
    if (state !== 'completed' || HANDLERS_WITH_STEPS.includes(job.handler)) continue;
    const holder = runs.findLast(({ outcome }) => outcome !== 'released');
    if (holder?.run !== result || holder.outcome !== 'returned' || holder.attempt !== job.attempts)
      yield `Job ${id} has the result of run ${result}, but attempt ${job.attempts} held the claim.`;
    else if (lossesOf(job).some(({ attempt }) => attempt === holder.attempt))
      yield `Job ${id} was completed by run ${result}, which had lost it.`;
  }
}

export function* hooksFollowBurials({ jobs, records }) {
  const called = (type) => new Set(records(type).map(({ tag }) => tag));
  const [failed, caught] = [called('failed-hook'), called('catch-hook')];
  for (const { id, state, payload, offer } of jobs.filter((job) => job.offer)) {
    const isBuried = state === 'buried';
    if (failed.has(payload.tag) !== isBuried)
      yield `Job ${id} is ${state}, and its failed hook ${isBuried ? 'never ran' : 'ran'}.`;
    if (caught.has(payload.tag) !== (isBuried && offer.scenario === 'chain'))
      yield `Job ${id} is ${state}, and a chain's catch ${caught.has(payload.tag) ? 'ran' : 'never ran'}.`;
  }
}
