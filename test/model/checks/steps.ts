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
