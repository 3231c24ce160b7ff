import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../history.mjs';

const loopsIn = (jobs) => jobs.filter(({ handler }) => handler === 'loop');
const has = (chunks, chunk) => chunks.some((other) => isDeepStrictEqual(other, chunk));

/** A writer that outlives a failover goes on counting, so the chunks that the lagging replica lacks can leave a gap. */
export function* chunksAreNumbered({ chunks, byId, lostChunksOf }) {
  for (const [id, stream] of chunks) {
    const tag = byId.get(id)?.payload.tag;
    if (stream.some(({ data }) => data.tag !== tag)) yield `Job ${id} has chunks that it did not emit.`;
    const lost = new Set(lostChunksOf(tag).map(({ seq }) => seq));
    for (const [at, { seq }] of stream.entries()) {
      const last = stream[at - 1]?.seq ?? 0;
      let next = last + 1;
      while (next < seq && lost.has(next)) next++;
      if (seq !== next) yield `The stream of job ${tag} goes from chunk ${last} to chunk ${seq}.`;
    }
  }
}

/** A burst that was cut off may lack its end. One whose step was recorded is whole, and is the last of its round. */
export function* streamsHoldWhatWasEmitted({ jobs, chunks, lostChunksOf }) {
  for (const { id, payload, result } of loopsIn(jobs)) {
    const stream = chunks.get(id) ?? [];
    const lost = lostChunksOf(payload.tag);
    const label = `The stream of job ${payload.tag}`;
    for (const [at, { seq, attempt, data }] of stream.slice(1).entries()) {
      const last = stream[at];
      const isRetry = data.round === last.data.round && data.burst !== last.data.burst;
      if (data.round < last.data.round || attempt < last.attempt) yield `${label} goes back at chunk ${seq}.`;
      else if (isRetry && attempt === last.attempt)
        yield `${label} repeats work at chunk ${seq}, in the same attempt.`;
    }
    const bursts = groupBy(stream, ({ data }) => data.burst);
    for (const burst of new Set([...bursts.keys(), ...(result ?? [])])) {
      const excused = lost.filter(({ data }) => data.burst === burst).map(({ data }) => data.index);
      const indexes = (bursts.get(burst) ?? []).map(({ data }) => data.index);
      const size = result?.includes(burst) ? payload.chunks : Math.max(...indexes) + 1;
      const expected = [...Array(size).keys()].filter((index) => !excused.includes(index));
      if (String(indexes) !== String(expected))
        yield `${label} has [${indexes}] of the burst "${burst}", not [${expected}].`;
    }
  }
}

/** A reader whose producer was killed has read a beginning of its stream. Any other has read all of it. */
export function* readersGetEachChunkOnce({ records, byTag, chunks, lostChunksOf, promotedAt, isJobEndLost }) {
  const reads = groupBy(records('read'), ({ tag }) => tag);
  const ends = new Map(records('reader-end').map((end) => [end.tag, end]));
  const survivors = new Set(records('readers-awaited').map(({ pid }) => pid));
  // Where a failover has lost the job itself, its id may be another job's by now.
  for (const { id, tag, pid } of records('reader').filter((reader) => byTag.has(reader.tag))) {
    const read = (reads.get(tag) ?? []).map(({ chunk }) => chunk);
    const stored = chunks.get(id) ?? [];
    const end = ends.get(tag);
    const label = `The reader of job ${tag}`;
    if (end?.error) yield `${label} failed with ${end.error}`;
    if (!end && survivors.has(pid)) yield `${label} never came to the end.`;

    // A reader that has had lost chunks is ahead of the stream, and misses those that take their numbers.
    const lost = lostChunksOf(tag);
    const lostSeqs = new Set(read.filter((chunk) => has(lost, chunk)).map(({ seq }) => seq));
    const [got, due] = [read, stored].map((list) => list.filter(({ seq }) => !lostSeqs.has(seq)));
    const wrong = got.findIndex((chunk, at) => !isDeepStrictEqual(chunk, due[at]));
    const hasSeenTheEnd = end && !end.error && !(end.at < promotedAt && isJobEndLost(id));
    if (read.some(({ seq }, at) => seq <= read[at - 1]?.seq))
      yield `${label} got a chunk twice, or out of order.`;
    else if (wrong >= 0) yield `${label} got a chunk ${got[wrong].seq} that is not the next stored one.`;
    else if (hasSeenTheEnd && got.length < due.length)
      yield `${label} ended without chunk ${due[got.length].seq}.`;
  }
}
