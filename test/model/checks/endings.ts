import { ancestorsOf, type History, type Job, nameOf, prerequisiteOf, statusOf } from '../history.js';
import { isTimed, maxAttemptsOf, rerunsOf, TIMEOUT_SECONDS } from '../workload/catalog.js';
import { childrenOf, hasOwnAttempts, stepsOf } from '../workload/spec.js';
import type { World } from '../world.js';
import { mayOverspend } from './budgets.js';

/** Every job that was buried or cancelled has a reason that the docs give, and that is true. */
export function checkEndings({ history }: World) {
  for (const job of history.jobs.values()) {
    const status = statusOf(job);
    if (status !== 'buried' && status !== 'cancelled') continue;
    const hasReason = (status === 'buried' ? deservesBurial : deservesCancelling)(history, job);
    const error = job.record!.lastError;
    history.expect(
      hasReason,
      `${nameOf(job)} is ${status} for no true reason. ${error?.name}: ${error?.message}`,
    );
  }
}

/** `JobBuried` gives its subscriber one job for each burial. */
export function checkAlerts({ history, plan }: World) {
  if (!plan.hasAlerts) return;
  for (const job of history.jobs.values()) {
    const count = history.alerts.filter(({ payload }) => payload.id === job.id).length;
    // A burial before the first boot of an app with the subscriber tells nobody.
    const told = job.burials.filter(({ order }) => order > history.subscribedAt!.order).length;
    // An alert has the job's tags, so a deletion by tag may have taken it.
    const known = history.steeringsOf(job, 'delete').some(({ isByTag }) => isByTag) ? 0 : told;
    const most = mayHaveBeenBuried(history, job) ? 1 + history.mostRetriesOf(job) : 0;
    history.expect(
      count >= known && count <= most,
      `${nameOf(job)} made ${count} alerts, for ${known} to ${most} burials.`,
    );
  }
}

/** Without a crash, the events tell of every burial. */
export function mayHaveBeenBuried(history: History, job: Job) {
  return (
    job.burials.length > 0 ||
    job.record?.status === 'buried' ||
    (history.crashes.length > 0 && (job.goneAt || history.wasRetried(job)))
  );
}

const mayHaveBeenCancelled = (history: History, job: Job) =>
  statusOf(job) === 'cancelled' ||
  job.goneAt ||
  job.cancellations.length > 0 ||
  (history.crashes.length > 0 && history.wasRetried(job));

function deservesBurial(history: History, job: Job) {
  const { runs, spec } = job;
  const { lastError, errors } = job.record!;
  if (history.steeringsOf(job, 'bury').length > 0) return true;
  const count = (test: (run) => unknown) => runs.filter(test).length;
  const timeouts = count((run) => isTimed(spec) && run.end.at - run.start.at >= TIMEOUT_SECONDS * 1000);
  // A crash also costs an attempt to a job that its worker had claimed and not yet started.
  const mayStartTwice = maxAttemptsOf(spec) > 1 || rerunsOf(spec) > 0;
  const losses = history.crashes.length + (mayStartTwice ? 0 : count((run) => run.outcome === 'aborted'));
  const lossesRecorded = errors.filter(({ name }) => name === 'WorkerLostException').length;
  const used =
    count((run) => run.outcome === 'threw') + timeouts + Math.max(lossesRecorded - rerunsOf(spec), 0);
  const isOutOfAttempts = used >= maxAttemptsOf(spec) || history.wasRetried(job);
  // The script checks that a step with attempts of its own gives its error only after the last of them.
  const ownAttempts = stepsOf(spec.calls).filter(hasOwnAttempts);
  const isStepsLastError = ownAttempts.some(({ name }) => lastError?.message === `${name} failed`);
  const isStepCutOff = ownAttempts.length > 0 && lastError?.message.startsWith('The last attempt at');
  switch (lastError?.name) {
    case 'Error':
      return (
        (isOutOfAttempts || isStepsLastError) && count((run) => run.error?.message === lastError.message)
      );
    case 'UnrecoverableException':
      return count((run) => run.error?.name === lastError.name);
    case 'TimeoutException':
      return isOutOfAttempts && timeouts > 0;
    case 'WorkerLostException':
      if (isStepCutOff) return history.crashes.length + count((run) => run.outcome === 'aborted') > 0;
      return isOutOfAttempts && lossesRecorded <= losses;
    case 'BudgetExceededException':
      return mayOverspend(history, job);
    case 'JobFailedException':
      return childrenOf(spec).some(
        ({ jobs: [child] }) =>
          child && (mayHaveBeenBuried(history, child) || mayHaveBeenCancelled(history, child)),
      );
    case 'JobNotFoundException':
      // A completed or cancelled child cannot be deleted while its parent needs it, but it can be erased.
      if (childrenOf(spec).some((child) => history.mayBeErased(child))) return true;
      return childrenOf(spec).some(
        ({ jobs: [child] }) =>
          child?.goneAt && !['completed', 'cancelled'].includes(child.record?.status ?? ''),
      );
    default:
      return false;
  }
}

function deservesCancelling(history: History, job: Job) {
  const { spec, record } = job;
  const { group, debounce, options } = spec;
  if (history.steeringsOf(job, 'cancel').length > 0) return true;
  if (record!.lastError?.name === 'ExpiredException')
    return (
      record!.finishedAt!.getTime() >=
        record!.createdAt.getTime() + ((options.delay ?? 0) + options.expiresIn!) * 1000 ||
      (options.expiresIn && history.steeringsOf(job, 'reschedule').length > 0)
    );
  const prerequisite = prerequisiteOf(job);
  if ([prerequisite ?? [], ancestorsOf(job)].flat().some((each) => mayHaveBeenCancelled(history, each)))
    return true;
  if (group?.kind === 'batch')
    return (
      group.cancelledAt ||
      (!group.allowsFailures && group.specs.some(({ jobs }) => mayHaveBeenBuried(history, jobs[0])))
    );
  const newer =
    debounce &&
    [...history.jobs.values()].find((each) => each.id > job.id && each.spec.debounce?.key === debounce.key);
  return newer && !job.underWayAt;
}
