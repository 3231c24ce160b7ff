import { groupBy, isLive, type Job, nameOf, statusOf } from '../history.js';
import { exclusiveKeysOf } from '../workload/catalog.js';
import { tagIn } from '../workload/spec.js';
import type { World } from '../world.js';
import { COMMIT_MS } from './jobs.js';
import { isUnfinished } from './turns.js';

/** A unique key has one unfinished job at most, and a repeat is dropped only while it has one, or while a completed job keeps it. */
export function checkUnique({ history, time }: World) {
  const keptUntil = ({ spec, record }: Job) =>
    record?.status === 'completed' && spec.keptFor ? time.of(record.createdAt) + spec.keptFor * 1000 : 0;
  for (const { tag, repeats, sentAt } of history.specs.values()) {
    const finishedAt = repeats?.record?.finishedAt;
    if (!finishedAt || history.wasRetried(repeats)) continue;
    history.expect(
      Math.max(time.of(finishedAt), keptUntil(repeats)) + COMMIT_MS >= sentAt!.at,
      `${tag} was dropped for ${nameOf(repeats)}, which had ended.`,
    );
  }
  for (const jobs of groupBy(history.jobs.values(), ({ spec }) => spec.options.unique)) {
    history.expect(jobs.filter(isLive).length <= 1, `${jobs.filter(isLive).map(nameOf)} share a unique key.`);
    for (const later of jobs) {
      const { at, order } = later.spec.storedAt!;
      const holder = jobs.find((job) => {
        if (job.id >= later.id || history.wasRetried(job)) return false;
        if (keptUntil(job) > at && !history.mayBeErased(job.spec)) return true;
        if (job.goneAt) return false;
        return (
          isLive(job) ||
          time.of(job.record!.finishedAt!) > at ||
          job.runs.some(({ start }) => start.order > order && statusOf(job) === 'completed')
        );
      });
      history.expect(
        !holder,
        `${nameOf(later)} was stored while ${holder && nameOf(holder)} held its unique key.`,
      );
    }
  }
}

/** A key names the latest job that has it, for as long as that job is stored. */
export async function checkKeyLookups({ history, queuety }: World) {
  const keyOf = ({ spec }: Job) => spec.options.unique ?? spec.debounce?.key;
  for (const jobs of groupBy(history.jobs.values(), keyOf)) {
    const latest = jobs.toSorted((a, b) => a.id - b.id).at(-1)!;
    // A retry gives the key back to an earlier job.
    if (latest.goneAt || jobs.some((job) => job !== latest && history.wasRetried(job))) continue;
    const found = await queuety.find({ handler: latest.spec.handler, key: keyOf(latest)! });
    history.expect(found?.id === latest.id, `The key of ${nameOf(latest)} finds job ${found?.id}.`);
  }
}

/** No update is lost, and an older payload never runs after a newer one. */
export function checkDebounce({ history }: World) {
  for (const runs of groupBy(history.runs, ({ spec }) => spec.debounce?.key)) {
    runs.forEach(({ job, spec, outcome, end }, at) => {
      const isStale = at > 0 && spec.sentAt!.order < runs[at - 1].spec.sentAt!.order;
      history.expect(!isStale, `${spec.tag} ran after the newer ${runs[at - 1]?.spec.tag}.`);
      // A run that is handed back before any durable call counts as not having started.
      const isUndone =
        ['released', 'throttled', 'aborted', 'waits'].includes(outcome!) &&
        (job.underWayAt?.order ?? Infinity) > end!.order;
      history.expect(
        spec === job.spec || isUndone,
        `${nameOf(job)} ran with the payload of ${spec.tag}, and then had it replaced.`,
      );
    });
  }
  for (const job of history.jobs.values())
    history.expect(
      job.goneAt || tagIn(job.record!.payload, job.spec.handler) === job.spec.tag,
      `${nameOf(job)} lacks the payload of its last dispatch.`,
    );
}

/** `WithoutOverlapping`, `overlap: 'buffer'` and debounce keep a second job out while one runs or is under way. */
export function checkExclusiveKeys({ history }: World) {
  for (const run of history.runs) {
    for (const key of exclusiveKeysOf(run.spec)) {
      const rival = history.runs.find((other) => {
        if (
          other.job === run.job ||
          !exclusiveKeysOf(other.spec).includes(key) ||
          !isUnfinished(history, other, run)
        )
          return false;
        const isRunning = (other.end?.order ?? Infinity) > run.start.order;
        const { underWayAt } = other.job;
        // A worker that crashes may not have stored that its job waits.
        return (
          isRunning ||
          (underWayAt &&
            underWayAt.order <= other.end!.order &&
            (other.job.outcomes.size > 0 || !other.process.isDead) &&
            other.process.state !== 'stopped')
        );
      });
      history.expect(!rival, `${nameOf(run.job)} started while ${rival && nameOf(rival.job)} held ${key}.`);
    }
  }
}
