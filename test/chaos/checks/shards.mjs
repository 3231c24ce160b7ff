import { groupBy } from '../history.mjs';
import { SLOTS } from '../settings.mjs';

/** A worker that has lost its server tries it again within this time. */
const COMEBACK_MS = 2000;
const LEAST_OUTAGE_MS = 1000;

export function* neighboursJobsComplete({ neighbour, records }) {
  if (!neighbour) return;
  if (neighbour.jobs.length === 0) yield 'The neighbour has had no job.';
  const started = new Set(records('neighbour-start').map(({ run }) => run));
  for (const job of neighbour.jobs) {
    if (job?.status !== 'completed' || !started.has(job.result))
      yield `The neighbour's job ${job?.id} is ${job?.status ?? 'gone'}, with the result ${job?.result}.`;
  }
}

export function* neighbourWorksThroughOutages({ neighbour, records }) {
  if (!neighbour?.hasOwnServer) return;
  for (const { kind, from, at } of records('fault').filter(({ effect }) => effect === 'outage')) {
    const wasDownToo = records('neighbour-outage').some(
      (own) => own.from < at && own.at + COMEBACK_MS > from,
    );
    if (wasDownToo || at > neighbour.fedUntil || at - from < LEAST_OUTAGE_MS) continue;
    if (!records('neighbour-start').some((start) => start.at > (from + at) / 2 && start.at <= at))
      yield `No job of the neighbour started in the second half of "${kind}", which took ${at - from} ms.`;
  }
}

/** Each run notes how many handlers of any shard its process has under way. */
export function* shardsShareSlots({ records }) {
  const crowded = records('neighbour-start').filter(({ running }) => running > SLOTS);
  for (const [pid, [{ running }]] of groupBy(crowded, (start) => start.pid))
    yield `Process ${pid} ran ${running} jobs at once in ${SLOTS} slots.`;
}
