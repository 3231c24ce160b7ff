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

/** A job has the headers of its own dispatch, in every status. */
export function checkHeaders({ history }: World) {
  for (const job of history.jobs.values())
    history.expect(
      job.goneAt || isDeepStrictEqual(job.record!.headers, job.spec.options.headers),
      `${nameOf(job)} has the headers ${JSON.stringify(job.record?.headers)}.`,
    );
}

/** `isDue` parts the pending jobs by their time. For a moment in which every process waits for a timer. */
export async function checkDueFilter({ history, time, queuety }: World) {
  const { now } = time;
  const listPending = async () => (await queuety.list({ status: 'pending', limit: 1000 })).items;
  const pending = await listPending();
  // A new payload moves the time of a held job by a millisecond, so the record may be that far ahead of the truth.
  const isUnclear = ({ id, availableAt }: JobRecord) =>
    time.of(availableAt) > now && time.of(availableAt) <= now + (history.jobs.get(id)?.updates.length ?? 0);
  if (pending.some(isUnclear)) return;
  for (const isDue of [true, false]) {
    const expected = pending
      .filter(({ availableAt }) => time.of(availableAt) <= now === isDue)
      .map(({ id }) => id);
    const found = (await queuety.list({ isDue, limit: 1000 })).items.map(({ id }) => id);
    const count = await queuety.count({ isDue });
    // On a server, news of a dispatch may still have been on its way to a worker.
    if (!isDeepStrictEqual(await listPending(), pending) || time.now !== now) return;
    history.expect(
      isDeepStrictEqual(found, expected) && count === expected.length,
      `The filter isDue=${isDue} gives ${found} and counts ${count}, and not ${expected}.`,
    );
  }
}

/** A purge with `keep` leaves exactly the newest of its jobs. For a queue in which every job has ended, and none is buried. */
export async function checkPurgeKeeps({ history, random, queuety }: World) {
  const filter = random.pick([{}, { status: 'completed' }, { queue: 'default' }] as const);
  const keep = random.pick([0, 1, 3, 8]);
  const listIds = async () => (await queuety.list({ ...filter, limit: 1000 })).items.map(({ id }) => id);
  const before = await listIds();
  history.note(`operator: purge ${JSON.stringify(filter)} and keep ${keep} of ${before}`);
  await queuety.purge({ ...filter, keep });
  const left = await listIds();
  history.expect(
    isDeepStrictEqual(left, before.slice(0, keep)),
    `A purge that keeps ${keep} has left ${left}.`,
  );
}

/** A filter gives exactly the jobs whose records match it, in either order. */
export async function checkFilters({ history, random, queuety }: World) {
  const records = (await queuety.list({ limit: 1000, order: 'oldest' })).items;
  const ids = records.filter(() => random.chance(0.3)).map(({ id }) => id);
  const listed = (await queuety.list({ ids, limit: 1000, order: 'oldest' })).items.map(({ id }) => id);
  history.expect(isDeepStrictEqual(listed, ids), `The filter ids=${ids} gives ${listed}.`);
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
