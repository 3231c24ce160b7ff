import { nameOf, type History, type Run, statusOf, ancestorsOf } from '../history.js';
import { maxAttemptsOf, rerunsOf } from '../workload/catalog.js';
import { resultOf } from '../workload/script.js';
import type { World } from '../world.js';

/** A worker hears of a change by an operator or by another worker within this time. */
export const NEWS_MS = 1000;

/** A transaction reads the time before it commits, and the pauses of other processes move the time meanwhile. */
export const COMMIT_MS = 250;

/** Whether the database must have stored the outcome of the run, since nothing took the job from its worker. */
export function wasReported(history: History, run: Run) {
  const { job, process, end, outcome, call = [run] } = run;
  if (!end || outcome === 'aborted') return false;
  // The outcome of a job that holds a bulk call's permits is stored only when the whole call has ended.
  const endedAt = Math.max(...call.map((each) => each.end?.at ?? Infinity));
  if (process.isDead && process.endedAt!.at <= endedAt + NEWS_MS) return false;
  const isStopped = history.steeringsOf(job, 'cancel', 'bury', 'delete').length > 0;
  return (
    !isStopped &&
    ancestorsOf(job).every(
      (each) => statusOf(each) !== 'cancelled' && !each.goneAt && !history.wasRetried(each),
    )
  );
}

/** No job is lost, doubled or made up, and a job completes exactly when its handler has returned. */
export function checkJobs({ history }: World) {
  for (const spec of history.specs.values()) {
    const { tag, jobs, repeats, schedule, isRolledBack } = spec;
    history.expect(jobs.length <= 1 || schedule, `${tag} was stored ${jobs.length} times.`);
    history.expect(!history.awaitsJob(spec), `${tag} was dispatched, and is lost.`);
    history.expect(
      !(isRolledBack || repeats) || jobs.length === 0,
      `${tag} was stored, and should not have been.`,
    );
  }
  for (const job of history.jobs.values()) {
    const { runs, record, spec } = job;
    const name = nameOf(job);
    history.expect(
      !job.goneAt || history.steeringsOf(job, 'delete').length > 0,
      `${name} is gone, and nobody deleted it.`,
    );
    if (statusOf(job) === 'completed')
      history.expect(
        runs.at(-1)?.outcome === 'returned' && record!.result === resultOf(runs.at(-1)!.spec.tag),
        `${name} is completed without the result of its last run.`,
      );
    runs.forEach((run, at) => {
      const next = runs[at + 1];
      const isOverlapped = next && !(run.end && run.end.order < next.start.order);
      // A job that is buried in mid-run and retried at once may start before its worker has heard of the burial.
      history.expect(
        !isOverlapped || history.wasRetried(job, run.start, next.start),
        `${name} ran twice at once.`,
      );
      if (run.outcome === 'returned' && wasReported(history, run))
        history.expect(
          !next && (job.goneAt || statusOf(job) === 'completed'),
          `${name} returned, and did not complete.`,
        );
    });
    const failures = runs.filter((run) => run.outcome === 'threw' && wasReported(history, run)).length;
    const allowed = maxAttemptsOf(spec) + history.mostRetriesOf(job);
    history.expect(
      failures <= allowed || spec.calls.length > 0,
      `${name} failed ${failures} times, with ${allowed} attempts.`,
    );
  }
}

/** Of the runs that are lost with their worker, the first `rerunsAfterCrash` use no attempt, and every other uses one. */
export function checkReruns({ history }: World) {
  for (const job of history.jobs.values()) {
    const { runs, record, spec } = job;
    // A job that is handed back, or has finished a step, starts a new count of its losses.
    const isPlain = runs.every(({ outcome }) => ['returned', 'threw', 'crashed'].includes(outcome!));
    if (statusOf(job) !== 'completed' || spec.calls.length > 0 || !isPlain || history.wasRetried(job))
      continue;
    const losses = record!.errors.filter(({ name }) => name === 'WorkerLostException').length;
    const used = 1 + record!.errors.length - Math.min(losses, rerunsOf(spec));
    history.expect(
      record!.attempts === used && used <= maxAttemptsOf(spec),
      `${nameOf(job)} has used ${record!.attempts} attempts, with ${record!.errors.length} errors of which ${losses} are lost runs.`,
    );
  }
}

/** No run starts before its delay, after its deadline, after its job was stopped, or in a paused queue. */
export function checkStarts({ history }: World) {
  for (const { job, spec, start, queue } of history.runs) {
    const name = nameOf(job);
    const { delay = spec.debounce?.seconds ?? 0, expiresIn } = spec.options;
    if (spec.sentAt && history.steeringsOf(job, 'reschedule', 'retry').length === 0) {
      history.expect(start.at >= spec.sentAt.at + delay * 1000, `${name} started before it was due.`);
      // The deadline of a job with a prerequisite counts from a later time.
      const deadline = spec.storedAt!.at + (delay + (expiresIn ?? Infinity)) * 1000;
      history.expect(start.at <= deadline || spec.after, `${name} started after it had expired.`);
    }
    const stop = history
      .steeringsOf(job, 'cancel', 'bury', 'delete')
      .find((each) => each.isSingle && each.end!.at + NEWS_MS < start.at);
    history.expect(!stop || history.wasRetried(job, stop, start), `${name} started after a ${stop?.kind}.`);
    const isPaused = history.valuesOf(`pause ${queue}`, start.at - NEWS_MS, start.at).every(Boolean);
    history.expect(!isPaused, `${name} started while ${queue} was paused.`);
  }
}

/** The database is never away, so a process has only these things to warn of. */
const EXPECTED_LOGS = [
  /^shutdownTimeout has passed/,
  /^Job \d+ /,
  /^The undo of job \d+ .*(has thrown|failed)/,
  /more (lines|jobs)/,
];

export function checkLogs({ history, workers }: World) {
  // The timers of a worker that crashes during its shutdown go on, and it warns that it could not finish.
  const isGhost = (message: string) =>
    message.startsWith('The worker could not report') && workers.some((each) => each.wasStopping);
  for (const message of history.logs.filter((each) => !isGhost(each)))
    history.expect(
      EXPECTED_LOGS.some((pattern) => pattern.test(message)),
      `A process logged: ${message}`,
    );
}
