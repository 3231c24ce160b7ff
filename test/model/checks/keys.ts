import { groupBy, isLive, type Job, nameOf, statusOf } from '../history.js';
import { exclusiveKeysOf } from '../workload/catalog.js';
import { keyOf, keyRefOf, tagIn, uniqueKeyOf } from '../workload/spec.js';
import type { World } from '../world.js';
import { COMMIT_MS, wasReported } from './jobs.js';
import { isUnfinished } from './turns.js';

/** A unique key has one unfinished job at most, and a repeat is dropped only while it has one, or while a completed job keeps it. */
export function checkUnique({ history, time }: World) {
  const keptUntil = ({ spec, record }: Job) =>
    record?.status === 'completed' && spec.keyRule?.for
      ? time.of(record.createdAt) + spec.keyRule.for * 1000
      : 0;
  for (const spec of history.specs.values()) {
    const { tag, repeats, sentAt, keyRule } = spec;
    history.expect(
      !repeats || uniqueKeyOf(repeats.spec) === uniqueKeyOf(spec),
      `${tag} was dropped for a job with another key.`,
    );
    const finishedAt = repeats?.record?.finishedAt;
    if (!finishedAt || keyRule?.while || history.wasRetried(repeats)) continue;
    history.expect(
      Math.max(time.of(finishedAt), keptUntil(repeats)) + COMMIT_MS >= sentAt!.at,
      `${tag} was dropped for ${nameOf(repeats)}, which had ended.`,
    );
  }
  for (const jobs of groupBy(history.jobs.values(), ({ spec }) => uniqueKeyOf(spec))) {
    const statuses = jobs[0].spec.keyRule?.while;
    if (statuses && !(statuses.includes('pending') && statuses.includes('processing'))) continue;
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

/** With `while`, a dispatch is a repeat exactly if the latest job with its key has one of those statuses, or `for` still runs. */
export function checkKeyStatuses({ history, time }: World) {
  const specs = [...history.specs.values()].filter(({ keyRule, storedAt }) => keyRule?.while && storedAt);
  for (const spec of specs) {
    const { tag, keyRule, repeats, sentAt, storedAt } = spec;
    const earlier = specs
      .slice(0, specs.indexOf(spec))
      .filter((each) => uniqueKeyOf(each) === uniqueKeyOf(spec));
    const jobs = earlier.flatMap((each) => each.jobs);
    const latest = jobs.at(-1);
    if (!latest || latest.goneAt || jobs.some((job) => history.wasRetried(job))) continue;
    history.expect(
      !repeats || repeats === latest,
      `${tag} was dropped for another job than ${nameOf(latest)}.`,
    );
    const { createdAt, finishedAt, status } = latest.record!;
    const [from, until] = [sentAt!.at - COMMIT_MS, storedAt!.at + COMMIT_MS];
    const endedAt = finishedAt ? time.of(finishedAt) : Infinity;
    const isRunning = latest.runs.some(
      (run) =>
        run.start.order < sentAt!.order && run.end!.order > storedAt!.order && wasReported(history, run),
    );
    // Each status that the job may have had during the dispatch.
    const statuses = [
      ...(endedAt >= from && !isRunning ? (['pending'] as const) : []),
      ...(endedAt >= from &&
      (latest.runs.length > 0 ||
        latest.record!.startedAt ||
        history.crashes.length + history.shutdowns.length > 0)
        ? (['processing'] as const)
        : []),
      ...(endedAt <= until ? [status] : []),
    ];
    const holds = statuses.map((each) => keyRule!.while!.includes(each));
    const keptUntil = keyRule!.for ? time.of(createdAt) + keyRule!.for * 1000 : -Infinity;
    history.expect(
      repeats ? holds.includes(true) || keptUntil >= from : holds.includes(false) && keptUntil <= until,
      `${tag} was ${repeats ? 'dropped' : 'stored'} while ${nameOf(latest)} was ${statuses.join(' or ')}.`,
    );
  }
}

/** A key names the latest job that has it, for as long as that job is stored. */
export async function checkKeyLookups({ history, queuety }: World) {
  for (const jobs of groupBy(history.jobs.values(), ({ spec }) => keyOf(spec))) {
    const latest = jobs.toSorted((a, b) => a.id - b.id).at(-1)!;
    // A retry gives the key back to an earlier job.
    if (latest.goneAt || jobs.some((job) => job !== latest && history.wasRetried(job))) continue;
    const found = await queuety.find(keyRefOf(latest.spec));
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
