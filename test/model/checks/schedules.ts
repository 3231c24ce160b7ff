import { nameOf } from '../history.js';
import { LONG_TICK_MS, type World } from '../world.js';
import { COMMIT_MS } from './jobs.js';

/** A schedule makes one job for a tick at most, none while it is off, and keeps to its `overlap`. */
export function checkSchedules({ history, time, plan }: World) {
  for (const spec of history.specs.values()) {
    const { schedule, jobs } = spec;
    if (!schedule) continue;
    const { name, every, overlap } = schedule;
    const [stored, next] = history.settings.filter((each) => each.name === name);
    const manualRuns = history.settings.filter((each) => each.name === `run ${name}`).length;
    const madeAt = jobs.flatMap(({ record }) => (record ? time.of(record.createdAt) : []));
    // Storing the schedule may take a few milliseconds, and its ticks count from then.
    const ticks = madeAt
      .filter((at) => history.valuesOf(name, at - 100, at).includes('on'))
      .map((at) => Math.floor((at - stored.at) / (every * 1000)))
      .filter((tick) => tick > 0);
    history.expect(
      madeAt.length <= new Set(ticks).size + manualRuns,
      `${name} made jobs at ${madeAt}, which is too often.`,
    );
    const wasServed = history.crashes.length + history.shutdowns.length === 0 && !plan.workersStartLate;
    const wasDue = next.at > stored.at + every * 1000 + 2 * LONG_TICK_MS;
    history.expect(
      jobs.length > 0 || !wasServed || !wasDue || history.mayBeErased(spec),
      `${name} never made a job.`,
    );
    if (overlap !== 'skip') continue;
    const inOrder = jobs.toSorted((a, b) => a.id - b.id);
    inOrder.slice(1).forEach((job, at) => {
      const last = inOrder[at];
      if (last.goneAt || !job.record || history.wasRetried(last)) return;
      const { finishedAt } = last.record!;
      history.expect(
        finishedAt && time.of(finishedAt) <= time.of(job.record.createdAt) + COMMIT_MS,
        `${name} made ${nameOf(job)} before ${nameOf(last)} had ended.`,
      );
    });
  }
}
