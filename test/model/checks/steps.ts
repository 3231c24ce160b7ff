import { isLive, nameOf, parentOf, statusOf } from '../history.js';
import { callsOf } from '../workload/spec.js';
import type { World } from '../world.js';

/** A child names its parent, takes its parent's priority unless it has its own, and ends with a cancelled parent. */
export function checkChildren({ history }: World) {
  for (const job of history.jobs.values()) {
    const parent = parentOf(job);
    if (!parent || job.goneAt) continue;
    const { parentId, priority } = job.record!;
    history.expect(
      !isLive(job) || statusOf(parent) !== 'cancelled' || history.wasRetried(job),
      `${nameOf(job)} outlives its cancelled parent.`,
    );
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
    const lines = record!.logs.map(({ text }) => text).join(', ');
    const expected = [...spec.calls.map(({ name }) => `after ${name}`), 'at the end'].join(', ');
    history.expect(
      lines === expected && record!.progress === 'at the end',
      `${nameOf(job)} has the lines "${lines}" and the progress "${record!.progress}".`,
    );
  }
}
