import type { Job, Queue } from 'bullmq';

/** Far beyond any real due time. It ends the search if the queue shrinks meanwhile. */
const LAST_TIME = 2 ** 47;

/** Exact for a job that has waited since it was added. After a failure, it is early by the length of that attempt. */
export const estimateOf = ({ timestamp, processedOn, delay }: Job): number =>
  Math.round((processedOn ?? timestamp) + (delay || 0));

/**
 * Returns a function that gives the due time of the delayed job at an index. No field of a job has that time once a retry
 * or `changeDelay` has moved it. But BullMQ can count the jobs that are due before a time, so the time is searched for.
 */
export async function dueTimesOf(queue: Queue): Promise<(job: Job, index: number) => Promise<number>> {
  // An older BullMQ ignores the time, and counts every delayed job.
  if ((await queue.getDelayedCount(1)) > 0) return async (job) => estimateOf(job);
  return async (job, index) => {
    const isDueBefore = async (time: number): Promise<boolean> => (await queue.getDelayedCount(time)) > index;
    let low = Math.max(estimateOf(job), 1);
    let high = low + 1;
    for (let step = 1; low > 1 && (await isDueBefore(low)); step *= 16)
      [low, high] = [Math.max(low - step, 1), low];
    for (let step = 1; !(await isDueBefore(high)); step *= 16) {
      if (high > LAST_TIME) return estimateOf(job);
      [low, high] = [high, high + step];
    }
    while (high - low > 1) {
      const middle = Math.floor((low + high) / 2);
      if (await isDueBefore(middle)) high = middle;
      else low = middle;
    }
    return low;
  };
}
