import { groupBy } from '../history.mjs';
import { SLACK_MS } from '../losses.mjs';

const stepOf = ({ tag, name }) => `step "${name}" of job ${tag}`;
const sagasIn = (jobs) => jobs.filter(({ handler }) => handler === 'saga');

/** The runs of undos with their endings, by job. A run that `isLost` is one whose record the lagging replica lacks. */
function undosByTag({ records, isUndoLost }) {
  const ends = new Map(records('undo-end').map((end) => [end.run, end]));
  const undos = records('undo').map((undo) => {
    const { outcome, at } = ends.get(undo.run) ?? {};
    return { ...undo, outcome, endedAt: at, isLost: isUndoLost(undo) };
  });
  return groupBy(undos, ({ tag }) => tag);
}

function* sagasOf(history) {
  const undos = undosByTag(history);
  const steps = groupBy(history.steps, ({ id, kind }) => (kind === 'step' ? id : undefined));
  for (const job of sagasIn(history.jobs))
    yield {
      job,
      tag: job.payload.tag,
      steps: steps.get(job.id) ?? [],
      undos: undos.get(job.payload.tag) ?? [],
    };
}

/** No step of a saga throws, so each one that has started must finish, if need be in one more run, and be undone. */
export function* stepsAreUndone(history) {
  const effects = groupBy(history.records('effect'), ({ tag }) => tag);
  const lostEffects = groupBy(history.undone ?? [], ({ type, tag }) => (type === 'effect' ? tag : undefined));
  for (const { job, tag, steps, undos } of sagasOf(history)) {
    if (job.state === 'completed') {
      if (job.undo || undos.some(({ isLost }) => !isLost)) yield `Job ${tag} has completed, and was undone.`;
      continue;
    }
    // A run that outlives the failover stores its later steps past the lost one, and the replay cannot reach those.
    const isLostStep = ({ name }) => !steps.some((row) => row.name === name);
    if (job.undo === 'failed' && lostEffects.get(tag)?.some(isLostStep)) continue;
    const names = new Set([...steps, ...(effects.get(tag) ?? [])].map(({ name }) => name));
    if (names.size > 0 && job.undo !== 'done')
      yield `Job ${tag} is ${job.state}, and its undo is ${job.undo}.`;
    for (const name of names) {
      const step = steps.find((row) => row.name === name);
      const runs = undos.filter((undo) => undo.name === name);
      if (step?.undo !== 'done' || !runs.some(({ outcome }) => outcome === 'returned'))
        yield `The ${stepOf({ tag, name })} was not undone.`;
      else if (runs.some(({ value, isLost }) => !isLost && value !== JSON.parse(step.outcome)))
        yield `The undo of ${stepOf({ tag, name })} was not given the stored result.`;
    }
  }
}

/** Parallel steps that are both in doubt have no order yet, so each runs again and is undone in its turn. */
export function* undosGoLatestFirst(history) {
  const works = groupBy(history.records('work'), ({ tag }) => tag);
  const outcomes = groupBy(history.records('outcome'), ({ tag }) => tag);
  for (const { tag, steps, undos } of sagasOf(history)) {
    // Each handler numbers its own results, so a saga and a workflow in process 7 can both return "7:1".
    const workedAt = new Map(works.get(tag)?.map(({ value, at }) => [JSON.stringify(value), at]));
    const seen = new Set(outcomes.get(tag)?.map(({ value }) => value));
    for (const undo of undos.filter(({ isLost }) => !isLost)) {
      const own = steps.find(({ name }) => name === undo.name);
      const isUndone = ({ name }) =>
        undos.some((run) => run.name === name && run.outcome === 'returned' && run.endedAt <= undo.at);
      const isInDoubtToo = ({ outcome }) => !seen.has(undo.value) && workedAt.get(outcome) > undo.at;
      const skipped = steps.find(
        (step) => step.finishOrder > own?.finishOrder && !isUndone(step) && !isInDoubtToo(step),
      );
      if (skipped) yield `The undo of ${stepOf(undo)} started before "${skipped.name}" was undone.`;
    }
  }
}

/**
 * An undo runs again only if it threw, or if its worker was lost before the record. The start of the next undo shows
 * that the record was made, and no loss excuses a repeat after that. A lost worker that wakes may still start the undo
 * that it was about to.
 */
export function* recordedUndosStay(history) {
  const { lostAt } = history;
  for (const all of undosByTag(history).values()) {
    const undos = all.filter(
      ({ pid, at, isLost }) => !isLost && lostAt(pid, at - SLACK_MS, at) === undefined,
    );
    for (const [place, later] of undos.entries()) {
      const before = undos.slice(0, place);
      const earlier = before.findLast(({ name }) => name === later.name);
      if (!earlier) continue;
      const hasFailed = earlier.outcome === 'threw' && earlier.endedAt <= later.at;
      if (earlier !== before.at(-1))
        yield `The undo of ${stepOf(later)} ran again at ${later.at}, after it had been recorded.`;
      else if (!hasFailed && lostAt(earlier.pid, earlier.at, later.at) === undefined)
        yield `The undo of ${stepOf(later)} ran again at ${later.at}, though process ${earlier.pid} was not lost.`;
    }
  }
}

export function* undoKeysAreStable({ records }) {
  const keysOf = (runs = []) => new Set(runs.map(({ key }) => key));
  const effects = groupBy(records('effect'), stepOf);
  for (const [step, runs] of effects) if (keysOf(runs).size > 1) yield `The ${step} has had two keys.`;
  for (const [step, runs] of groupBy(records('undo'), stepOf)) {
    if (keysOf(runs).size > 1) yield `The undo of ${step} has had two keys.`;
    if (keysOf(effects.get(step)).has(runs[0].key)) yield `The undo of ${step} has the key of its step.`;
  }
}
