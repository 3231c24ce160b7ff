import { nameOf, prerequisiteOf, statusOf } from '../history.js';
import { ABSENT, HANDLERS } from '../workload/catalog.js';
import type { World } from '../world.js';
import { mayHaveBeenBuried } from './endings.js';
import { NEWS_MS } from './jobs.js';

/** A link of a chain, or a job with `after`, starts only when the job before it has completed. */
export function checkPrerequisites({ history }: World) {
  for (const { job, start } of history.runs) {
    const before = prerequisiteOf(job);
    if (!before) continue;
    const last = before.runs.at(-1);
    const hasCompleted =
      last?.outcome === 'returned' &&
      last.end!.order < start.order &&
      ['completed', 'gone'].includes(statusOf(before)!);
    // Deleting the prerequisite of a buried job leaves that job free to be retried.
    history.expect(
      hasCompleted || (before.goneAt && history.wasRetried(job)),
      `${nameOf(job)} started before ${nameOf(before)} had completed.`,
    );
  }
}

/** A batch counts its jobs rightly, enqueues each callback once if it is due, and starts nothing once it has stopped. */
export async function checkBatches({ history, queuety }: World) {
  for (const group of history.groups.filter(({ kind, specs }) => kind === 'batch' && specs[0].storedAt)) {
    const jobs = group.specs.flatMap((spec) => spec.jobs);
    const name = `The batch of ${jobs.map(nameOf)}`;
    const { total, pending, completed, buried, cancelled, finishedAt } = (await queuety.findBatch(
      group.id!,
    ))!;
    const count = (status: string) => jobs.filter((job) => statusOf(job) === status).length;
    const counts = { completed, buried, cancelled };
    const areCountsRight =
      total === group.specs.length &&
      total === pending + completed + buried + cancelled &&
      pending === count('pending') &&
      Object.entries(counts).every(
        ([status, value]) => value >= count(status) && value <= count(status) + count('gone'),
      );
    history.expect(areCountsRight, `${name} counts ${JSON.stringify({ total, pending, ...counts })}.`);
    history.expect((finishedAt === null) === pending > 0, `${name} has the wrong finishedAt.`);

    const wasRetried = jobs.some((job) => history.wasRetried(job));
    const due = {
      onSuccess: [completed === total, completed === total],
      onFailure: [
        buried > 0 || jobs.some(({ burials }) => burials.length > 0),
        buried > 0 || jobs.some((job) => mayHaveBeenBuried(history, job)),
      ],
      onFinish: [pending === 0, pending === 0 || wasRetried],
    };
    for (const { callback, jobs: made } of group.callbacks) {
      const [must, may] = due[callback!.name];
      history.expect(
        made.length > 0 ? may : !must,
        `${name} enqueued ${callback!.name} ${made.length} times.`,
      );
    }

    const burials = group.allowsFailures ? [] : jobs.flatMap((job) => job.burials);
    const stoppedAt = Math.min(group.cancelledAt?.at ?? Infinity, ...burials.map(({ at }) => at));
    const late = jobs.find(
      (job) => !history.wasRetried(job) && job.runs.some(({ start }) => start.at > stoppedAt + NEWS_MS),
    );
    history.expect(!late, `${late && nameOf(late)} started after its batch had stopped.`);
  }
}

/** `failed`, and the `catch` of a chain, run once for each burial. Only a crash may repeat them. */
export function checkHooks({ history }: World) {
  for (const { tag, jobs, hookCalls, group, handler, debounce, fallback } of history.specs.values()) {
    if (handler === ABSENT) continue;
    // A method and a fallback have no `failed` hook.
    const hooks = fallback || HANDLERS[handler].isMethod ? [] : ['failed'];
    const own = jobs.filter(({ spec }) => spec.tag === tag);
    const least = own.filter((job) => statusOf(job) === 'buried').length;
    const most = own.reduce(
      (sum, job) => sum + (mayHaveBeenBuried(history, job) ? 1 + history.mostRetriesOf(job) : 0),
      0,
    );
    for (const hook of group?.kind === 'chain' ? [...hooks, 'catch'] : hooks) {
      const calls = hookCalls[hook];
      const isRight = calls >= least && (calls <= most * (1 + history.crashes.length) || debounce);
      history.expect(
        isRight,
        `${hook} was called ${calls} times for ${tag}, which had ${least} to ${most} burials.`,
      );
    }
  }
}
