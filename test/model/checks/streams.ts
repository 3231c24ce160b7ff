import { isDeepStrictEqual } from 'node:util';
import { JobNotFoundException, type StreamChunk } from 'queuety';
import { type History, isLive, type Job, nameOf, type Reader, statusOf } from '../history.js';
import { openReader } from '../workload/readers.js';
import { callsOf } from '../workload/spec.js';
import { LONG_TICK_MS, type World } from '../world.js';

type Chunks = StreamChunk<number>[];

/** Reads every stream from its start, and holds it against what was emitted and against what the earlier readers got. */
export async function checkStreams(world: World) {
  const { history } = world;
  const emitters = [...history.jobs.values()].filter((job) => job.emissions.length > 0 || job.spec.emits);
  const streams = new Map(emitters.map((job) => [job, openReader(world, job).chunks]));
  for (const reader of history.readers.filter(({ job }) => !streams.has(job)))
    streams.set(reader.job, reader.chunks);
  // The readers poll in the first tick, and have their chunks by the second.
  for (const _tick of streams.size > 0 ? [1, 2] : []) await world.time.sleep(LONG_TICK_MS);
  for (const reader of history.readers) {
    checkReader(history, reader, streams.get(reader.job)!);
    checkSequence(history, reader.job, reader.chunks);
    reader.leave();
  }
  for (const [job, chunks] of streams) if (!job.goneAt) checkNothingIsLost(history, job, chunks);
}

/** A reader gets every chunk after its `after` once, and ends when its job has ended. */
function checkReader(history: History, { job, after, chunks, ending }: Reader, stream: Chunks) {
  const subject = `A reader of ${nameOf(job)} that began after ${after}`;
  const seqs = chunks.map(({ seq }) => seq);
  history.expect(
    seqs.every((seq, at) => seq === after + at + 1),
    `${subject} got the chunks ${seqs}.`,
  );
  const isRight =
    ending instanceof Error
      ? ending instanceof JobNotFoundException && job.goneAt
      : ending === 'completed'
        ? !isLive(job) || history.wasRetried(job)
        : ending === 'left' || isLive(job);
  history.expect(isRight, `${subject} has the ending "${ending}", and its job is ${statusOf(job)}.`);
  if (job.goneAt) return;
  const mayLackLater = ending === 'left' || (ending === 'completed' && history.wasRetried(job));
  history.expect(
    isDeepStrictEqual(chunks, stream.slice(after, mayLackLater ? after + chunks.length : undefined)),
    `${subject} got other chunks than the ${stream.length} of the stream: ${seqs}.`,
  );
}

/** Chunks are in the order of their emission. A line of the script emits twice only for retried work, under a higher attempt. */
function checkSequence(history: History, job: Job, chunks: Chunks) {
  const attempts = new Map<string, number>();
  chunks.forEach(({ data, attempt }, at) => {
    const { line, isMuted } = job.emissions[data];
    const subject = `The chunk from the line "${line}" of ${nameOf(job)}`;
    const last = chunks[at - 1];
    history.expect(
      !last || (last.data < data && last.attempt <= attempt),
      `${subject} is repeated or out of order.`,
    );
    history.expect(!isMuted, `${subject} was emitted by a replay or an undo, and is in the stream.`);
    history.expect(
      attempt > (attempts.get(line) ?? 0),
      `${subject} came again under the attempt ${attempt}.`,
    );
    attempts.set(line, attempt);
  });
  const hasRetriedNothing =
    history.crashes.length + history.shutdowns.length === 0 &&
    !history.wasRetried(job) &&
    job.runs.every(({ outcome }) => outcome === 'waits' || outcome === 'returned') &&
    job.tries.every(({ outcome }) => outcome === 'returned');
  history.expect(
    !hasRetriedNothing || chunks.every(({ attempt }) => attempt === 1),
    `The stream of ${nameOf(job)} has a higher attempt, and no work was retried.`,
  );
}

/** A job's chunks are committed before its next call is recorded, and before it completes. */
function checkNothingIsLost(history: History, job: Job, chunks: Chunks) {
  // The stream ends when an operator stops the job, and a step that is running then is recorded without its chunks.
  if (statusOf(job) === 'cancelled' || history.steeringsOf(job, 'bury', 'retry').length > 0) return;
  const { emissions, outcomes, spec, tries } = job;
  const stored = chunks.map(({ data }) => emissions[data]);
  const isCompleted = statusOf(job) === 'completed';
  for (const emission of emissions) {
    const { within, line, isMuted } = emission;
    if (!within || isMuted || stored.includes(emission)) continue;
    const isRecorded =
      outcomes.get(within.name) === within.result || (isCompleted && within === tries.at(-1));
    history.expect(!isRecorded, `The chunk from the line "${line}" of ${nameOf(job)} is lost.`);
  }
  for (const call of spec.emits ? spec.calls : []) {
    const isRecorded = isCompleted || callsOf([call]).some(({ name }) => outcomes.has(name));
    history.expect(
      !isRecorded || stored.some(({ line }) => line === `before ${call.name}`),
      `The chunk before ${call.name} of ${nameOf(job)} is lost.`,
    );
  }
}
