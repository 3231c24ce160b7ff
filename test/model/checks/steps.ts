import { type History, isLive, type Job, named, nameOf, parentOf, statusOf } from '../history.js';
import { attemptsOf } from '../workload/catalog.js';
import { UPDATED } from '../workload/operator.js';
import { callsOf, childrenOf, hasOwnAttempts, roundOf, stepsOf } from '../workload/spec.js';
import type { World } from '../world.js';
import { wasReported } from './jobs.js';

/** Whether the job is still to be cancelled because its parent was. */
export function outlivesParent(history: History, job: Job) {
  const parent = parentOf(job);
  if (!parent || !isLive(job) || statusOf(parent) !== 'cancelled' || history.wasRetried(job)) return false;
  // A restart lets go of the children of the earlier rounds.
  const calls = roundOf(parent.spec, parent.record!.payload.round ?? 0);
  return childrenOf({ ...parent.spec, calls }).includes(job.spec);
}

/** A child names its parent, takes its parent's priority unless it has its own, and ends with a cancelled parent. */
export function checkChildren({ history }: World) {
  for (const job of history.jobs.values()) {
    const parent = parentOf(job);
    if (!parent || job.goneAt) continue;
    const { parentId, priority } = job.record!;
    history.expect(!outlivesParent(history, job), `${nameOf(job)} outlives its cancelled parent.`);
    if (parent.goneAt) continue;
    history.expect(parentId === parent.id, `${nameOf(job)} has the parent ${parentId}.`);
    const isRescheduled = [job, parent].some((each) => history.steeringsOf(each, 'reschedule').length > 0);
    const expected = job.spec.options.priority ?? parent.record!.priority;
    history.expect(
      priority === expected || isRescheduled,
      `${nameOf(job)} has the priority ${priority}, not ${expected}.`,
    );
  }
}

/** What a step writes in the app's transaction is committed once if the step is recorded, and never twice. */
export async function checkLedger({ history, database, time }: World) {
  if (!database.dataSource) return;
  const entries = (await time.holdFor<any[]>(database.query('SELECT entry FROM ledger'))).map(
    ({ entry }) => entry,
  );
  for (const job of history.jobs.values()) {
    for (const call of callsOf(job.spec.calls)) {
      if (call.kind !== 'step' || !call.isTransactional) continue;
      const count = entries.filter((entry) => entry === `${job.id} ${call.name}`).length;
      const outcome = job.outcomes.get(call.name);
      const isRight = outcome === undefined ? count <= 1 : count === (outcome === 'caught' ? 0 : 1);
      history.expect(
        isRight,
        `${call.name} of ${nameOf(job)} gave ${outcome}, and its write was committed ${count} times.`,
      );
    }
  }
}

/** A workflow that only ever waited has logged each of its lines once, however often it was replayed. */
export function checkReports({ history }: World) {
  for (const job of history.jobs.values()) {
    const { spec, runs, record } = job;
    const isUneventful = runs.every(
      (run) => ['waits', 'returned'].includes(run.outcome!) && run.process.state === 'running',
    );
    if (!spec.reports || statusOf(job) !== 'completed' || !isUneventful || history.wasRetried(job)) continue;
    const lines = record!.logs.flatMap(({ text }) => (text.startsWith(UPDATED) ? [] : text)).join(', ');
    const calls = spec.calls.filter(({ kind }) => kind !== 'restart');
    const expected = [...calls.map(({ name }) => `after ${name}`), 'at the end'].join(', ');
    const lastUpdate = job.updates.findLast(({ changes }) => changes.progress);
    history.expect(
      lines === expected &&
        ['at the end', lastUpdate?.changes.progress ?? 'at the end'].includes(record!.progress as string),
      `${nameOf(job)} has the lines "${lines}" and the progress "${record!.progress}".`,
    );
  }
}

/** A step with attempts of its own has no more than those, and waits for its backoff between them. */
export function checkStepAttempts({ history }: World) {
  for (const job of history.jobs.values()) {
    for (const step of stepsOf(job.spec.calls).filter(hasOwnAttempts)) {
      const subject = `${step.name} of ${nameOf(job)}`;
      const tries = named(job.tries, step.name).filter(({ run }) => !run.isUndoing);
      // A step in a transaction stores nothing at its start, so a try of it that is cut off leaves no trace.
      const used = tries.filter(({ outcome, run }) =>
        step.isTransactional ? outcome === 'failed' && wasReported(history, run) : outcome !== 'released',
      ).length;
      const allowed = attemptsOf(step, job.spec) + history.mostRetriesOf(job);
      history.expect(used <= allowed, `${subject} has used ${used} attempts, and may use ${allowed}.`);
      if (!step.backoff || history.steeringsOf(job, 'reschedule', 'retry').length > 0) continue;
      tries.slice(1).forEach(({ start }, at) => {
        const { outcome, run, end } = tries[at];
        if (outcome !== 'failed' || !wasReported(history, run)) return;
        history.expect(
          start.at >= end!.at + step.backoff! * 1000,
          `${subject} ran again before its backoff had passed.`,
        );
      });
    }
  }
}

/** A job gets the payload of its last restart, after that restart's delay, and never goes back to an earlier payload. */
export function checkRestarts({ history }: World) {
  for (const job of history.jobs.values()) {
    job.runs.slice(1).forEach(({ round, start, spec }, at) => {
      const last = job.runs[at];
      if (spec !== last.spec) return;
      const mayRestart = job.runs.some((run) => run.round === last.round && run.restartedAt);
      const mustRestart = last.restartedAt && last.outcome === 'waits' && wasReported(history, last);
      history.expect(
        round === last.round ? !mustRestart : round === last.round + 1 && mayRestart,
        `${nameOf(job)} got the payload of round ${round} after a run of round ${last.round}.`,
      );
      const restart = roundOf(spec, last.round).at(-1);
      if (round === last.round || !last.restartedAt || restart?.kind !== 'restart') return;
      history.expect(
        start.at >= last.restartedAt.at + restart.delay * 1000 ||
          history.steeringsOf(job, 'reschedule', 'retry').length > 0,
        `${nameOf(job)} started before the delay of ${restart.name} had passed.`,
      );
    });
  }
}
