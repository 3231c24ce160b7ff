import { isDeepStrictEqual } from 'node:util';
import type { JobRecord } from 'queuety';
import { nameOf } from '../history.js';
import { tagsOf } from '../workload/catalog.js';
import type { World } from '../world.js';

/** A job has its own tags, its config's and its ancestors', and names the schedule or the event that has made it. */
export function checkLabels({ history }: World) {
  for (const job of history.jobs.values()) {
    // A job whose dispatcher lacks the handler gets its config's tags from a worker, unless it ends before that.
    if (job.goneAt || job.runs.length === 0) continue;
    const { tags, schedule, event } = job.record!;
    const expected = [
      tagsOf(job.spec).toSorted(),
      job.spec.schedule?.name ?? null,
      job.spec.event?.name ?? null,
    ];
    const actual = [tags.toSorted(), schedule, event];
    history.expect(isDeepStrictEqual(actual, expected), `${nameOf(job)} has ${JSON.stringify(actual)}.`);
  }
}

/** A filter gives exactly the jobs whose records match it, in either order. */
export async function checkFilters({ history, queuety }: World) {
  const records = (await queuety.list({ limit: 1000, order: 'oldest' })).items;
  const valuesOf = {
    tag: (record: JobRecord) => record.tags,
    schedule: (record: JobRecord) => [record.schedule ?? []].flat(),
    waitingFor: (record: JobRecord) => [record.waitingFor ?? []].flat(),
  };
  for (const [field, values] of Object.entries(valuesOf)) {
    for (const value of new Set(records.flatMap(values))) {
      const expected = records.filter((record) => values(record).includes(value)).map(({ id }) => id);
      const found = (await queuety.list({ [field]: value, limit: 1000 })).items.map(({ id }) => id);
      history.expect(
        isDeepStrictEqual(found.toReversed(), expected),
        `The filter ${field}=${value} gives ${found}, and not ${expected}.`,
      );
    }
  }
}
