import { nameOf } from '../history.js';
import { UPDATED } from '../workload/operator.js';
import type { World } from '../world.js';

/** A job keeps what `update` has given it, and has a new payload from its next attempt on. */
export function checkUpdates({ history }: World) {
  for (const job of history.jobs.values()) {
    const { updates, runs, record, spec } = job;
    const name = nameOf(job);
    for (const { changes, order, wasPending } of updates) {
      const revision = changes.payload?.revision ?? 0;
      // A job that was claimed before the update may start after it, with the old payload.
      const later = runs.filter(({ start }) => start.order > order).slice(wasPending ? 0 : 1);
      history.expect(
        later.every((run) => run.revision >= revision),
        `${name} ran with a payload from before its update ${revision}.`,
      );
    }
    if (job.goneAt) continue;
    const { payload, progress } = Object.assign({}, ...updates.map(({ changes }) => changes));
    history.expect(
      record!.payload.revision === payload?.revision &&
        record!.payload.padding === (payload ?? record!.payload).padding,
      `${name} lacks the payload of its last update.`,
    );
    history.expect(
      !progress || spec.reports || record!.progress === progress,
      `${name} has the progress ${record!.progress}, and not that of its last update.`,
    );
    const lines = record!.logs.map(({ text }) => text).filter((text) => text.startsWith(UPDATED));
    history.expect(
      lines.join() === updates.map(({ changes }) => changes.log).join(),
      `${name} has the lines "${lines}" from its ${updates.length} updates.`,
    );
  }
}
