import { type History, type Job, named, nameOf, owesUndo, statusOf, type Try } from '../history.js';
import { attemptsOf, maxAttemptsOf, orderKeyOf } from '../workload/catalog.js';
import { storedNameOf } from '../workload/script.js';
import { roundOf, stepsOf } from '../workload/spec.js';
import type { World } from '../world.js';
import { NEWS_MS } from './jobs.js';

/** For a queue that is at rest. */
export async function checkUndos(world: World) {
  const { history } = world;
  for (const job of history.jobs.values()) {
    if (!stepsOf(job.spec.calls).some(({ undo }) => undo) || job.runs.length === 0) continue;
    const effects = await effectsOf(world, job);
    checkStatus(history, job);
    checkAllAreUndone(history, job, effects);
    checkSequence(history, job, effects);
    checkOrderKey(history, job, effects);
  }
}

const forcedDeleteOf = (history: History, job: Job) =>
  history.steeringsOf(job, 'delete').find(({ isForced }) => isForced);

const isUndone = (job: Job, { name }: Try, before = Infinity) =>
  named(job.undos, name).some(({ outcome, end }) => outcome === 'returned' && end!.order < before);

/** The last try of each step with an undo that has finished since the job's last restart, or was cut off and must be finished. */
async function effectsOf({ database, queuety }: World, job: Job): Promise<Try[]> {
  const { spec, runs, goneAt, record, outcomes } = job;
  // Nothing tells whether a job that is gone had got as far as its restart or its completion.
  if (
    goneAt &&
    job.undoRuns.length === 0 &&
    (runs.at(-1)!.restartedAt || runs.at(-1)!.outcome === 'returned')
  )
    return [];
  const calls = roundOf(
    spec,
    goneAt ? (job.undoRuns.at(-1) ?? runs.at(-1)!).round : (record!.payload.round ?? 0),
  );
  const listed = goneAt ? [] : await queuety.steps(job.id);
  return stepsOf(calls).flatMap((step) => {
    const last = named(job.tries, step.name).at(-1);
    if (!step.undo || !last) return [];
    const isRecorded =
      (outcomes.get(step.name) ?? 'caught') !== 'caught' ||
      listed.some(({ name, status }) => name === storedNameOf(calls, step) && status === 'completed');
    // A step that times out in an undo's run leaves that undo failed, which `checkStatus` judges.
    const isCutOff = !last.end || (last.outcome === 'aborted' && !last.run.isUndoing);
    const mayHaveHadEffect =
      !(step.isTransactional && database.dataSource) && (isCutOff || last.outcome === 'returned');
    // A step that must not start twice is neither run again nor undone after it was cut off.
    const mayRunAgain = attemptsOf(step, spec) > 1;
    const wasLeftInPeace = last.end && !last.run.process.isDead && last.run.outcome !== 'aborted';
    return isRecorded || (mayHaveHadEffect && (mayRunAgain || wasLeftInPeace)) ? last : [];
  });
}

/** Only a job that has ended badly is undone, it never runs again, and its record tells how far the undo has got. */
function checkStatus(history: History, job: Job) {
  const { undos, undoRuns, runs, record, spec } = job;
  const [name, status] = [nameOf(job), statusOf(job)!];
  history.expect(
    !runs.some(({ start }) => start.order > (undos[0]?.start.order ?? Infinity)),
    `${name} ran again after its undo had begun.`,
  );
  if (status === 'gone') return;
  if (status !== 'buried' && status !== 'cancelled')
    return history.expect(
      undos.length === 0 && record!.undo === null,
      `${name} is ${status}, and has been undone.`,
    );
  history.expect(
    undos.length === 0 || record!.undo !== null,
    `${name} has been undone, and its record does not say so.`,
  );
  if (record!.undo !== 'failed') return;
  const failures = undoRuns.filter(({ outcome }) => outcome === 'threw' || outcome === 'aborted').length;
  const last = undos.at(-1);
  // The undo of a step in doubt fails if the step gives no answer. A worker may also crash just after storing a start.
  const isInDoubt = stepsOf(spec.calls).some((step) => {
    if (!step.undo || named(undos, step.name).length > 0) return false;
    const tries = named(job.tries, step.name);
    const wasCutOff = tries.some(({ run }) => run.outcome === 'aborted') || history.crashes.length > 0;
    return wasCutOff && (attemptsOf(step, spec) === 1 || tries.some(({ run }) => run.isUndoing));
  });
  history.expect(
    isInDoubt ||
      last?.outcome === 'fatal' ||
      (failures >= maxAttemptsOf(spec) &&
        (last?.outcome !== 'returned' || undoRuns.at(-1)!.outcome === 'aborted')),
    `The undo of ${name} has failed for no true reason.`,
  );
}

/** Each finished step of a job that did not complete is undone. Until then, only a forced delete removes the job. */
function checkAllAreUndone(history: History, job: Job, effects: Try[]) {
  const status = statusOf(job)!;
  if (!['buried', 'cancelled', 'gone'].includes(status) || owesUndo(job) || forcedDeleteOf(history, job))
    return;
  for (const effect of effects)
    history.expect(
      isUndone(job, effect),
      `${nameOf(job)} is ${status}, and ${effect.name} has not been undone.`,
    );
}

/** Undos run one at a time and the latest step first, each with its step's result, and none again once it is recorded. */
function checkSequence(history: History, job: Job, effects: Try[]) {
  job.undos.forEach(({ name, start, result }, at) => {
    const subject = `The undo of ${name} of ${nameOf(job)}`;
    const own = named(job.tries, name).at(-1);
    history.expect(
      own?.outcome === 'returned' && own.result === result,
      `${subject} was given "${result}", which is not its step's result.`,
    );
    const isRunning = (other: Try) =>
      other.start.order < start.order &&
      (other.end ?? other.run.process.endedAt ?? history.now).order > start.order;
    const rival = [...job.undos, ...job.tries.filter((each) => effects.includes(each))].find(isRunning);
    history.expect(!rival, `${subject} began while ${rival?.name} was running or being undone.`);
    const later = effects.find(
      (other) =>
        other.outcome === 'returned' &&
        other.end &&
        other.end.order > own!.end!.order &&
        other.end.order < start.order &&
        !isUndone(job, other, start.order),
    );
    history.expect(!later, `${subject} began before that of ${later?.name}, which had finished later.`);
    const earlier = job.undos
      .slice(0, at)
      .findLast((other) => other.name === name && other.outcome === 'returned');
    history.expect(!earlier || !isRecorded(job, earlier), `${subject} ran again after it had been recorded.`);
  });
}

/** An undo is recorded before its run goes on to the next one, and unless its worker dies or its run is aborted first. */
function isRecorded(job: Job, { run, end }: Try) {
  if (job.undos.some((other) => other.run === run && other.start.order > end!.order)) return true;
  return run.outcome !== 'aborted' && !(run.process.isDead && run.process.endedAt!.at <= end!.at + NEWS_MS);
}

/** A job keeps its order key from the step that is to be undone until its last undo has ended. */
function checkOrderKey(history: History, job: Job, effects: Try[]) {
  const key = orderKeyOf(job.spec);
  if (!key || (job.undos.length === 0 && !owesUndo(job))) return;
  const from = Math.min(...[...effects, ...job.undos].map(({ start }) => start.order));
  const last = job.undos.at(-1);
  const until = Math.min(
    owesUndo(job) ? Infinity : (last!.end ?? last!.start).order,
    forcedDeleteOf(history, job)?.order ?? Infinity,
  );
  const rival = history.runs.find(
    (run) =>
      run.job !== job && orderKeyOf(run.spec) === key && run.start.order > from && run.start.order < until,
  );
  history.expect(
    !rival,
    `${rival && nameOf(rival.job)} started while ${nameOf(job)} owed an undo and held their order key.`,
  );
}
