import { type Job, nameOf, type Reader } from '../history.js';
import type { World } from '../world.js';

export function openReader({ history, queuety }: World, job: Job, after = 0): Reader {
  history.note(`a reader of ${nameOf(job)} begins after ${after}`);
  const leave = () => {
    reader.ending ??= 'left';
    subscription.unsubscribe();
  };
  const reader: Reader = { job, after, chunks: [], leave };
  const subscription = queuety.stream<number>(job.id, { after }).subscribe({
    next: (chunk) => reader.chunks.push(chunk),
    error: (error) => (reader.ending = error),
    complete: () => (reader.ending = 'completed'),
  });
  history.readers.push(reader);
  return reader;
}

/** Readers come while the jobs run. Now and then one loses its connection, and goes on after a chunk that it has seen. */
export function moveReaders(world: World) {
  const { history, random } = world;
  const emitters = [...history.jobs.values()].filter(
    ({ spec, runs }) => spec.emits && (spec.storedAt || runs.length > 0),
  );
  if (emitters.length === 0) return;
  if (random.chance(0.6)) openReader(world, random.chance(0.5) ? emitters.at(-1)! : random.pick(emitters));
  const reader = random.pick(
    history.readers.filter(({ ending, chunks }) => ending !== 'left' && chunks.length > 0),
  );
  if (!reader || random.chance(0.5)) return;
  reader.leave();
  openReader(world, reader.job, random.pick(reader.chunks).seq);
}
