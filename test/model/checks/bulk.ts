import { nameOf } from '../history.js';
import { BULK, isBulk } from '../workload/catalog.js';
import type { World } from '../world.js';

/** A call has at most `size` jobs, all with one key and queue, and is not made before it is full or has waited. */
export function checkBulkCalls({ history }: World) {
  // A call that is due stays due, also if some of its jobs then end or cannot start.
  const mayShrink =
    history.steerings.length + history.crashes.length + history.shutdowns.length > 0 ||
    [...history.specs.values()].some(
      (spec) =>
        isBulk(spec) &&
        (spec.options.expiresIn ??
          spec.options.maxCostUnits ??
          spec.debounce ??
          spec.group ??
          spec.parent ??
          spec.schedule),
    );
  for (const call of new Set(history.runs.flatMap((run) => (run.call ? [run.call] : [])))) {
    const name = `The call of ${call.map(({ job }) => nameOf(job))}`;
    const keys = new Set(call.map(({ spec, queue }) => `${spec.tenant} ${queue}`));
    history.expect(call.length <= BULK.size && keys.size === 1, `${name} mixes keys, or is too large.`);
    if (call[0].spec.handler !== 'bulk' || call.length === BULK.size || mayShrink) continue;
    const dueAt = Math.min(...call.map(({ spec }) => spec.sentAt!.at)) + BULK.wait * 1000;
    history.expect(call[0].start.at >= dueAt, `${name} was neither full nor due.`);
  }
}
