import { setImmediate } from 'node:timers/promises';
import type { Entry as AnyEntry } from '../core/coalescer.js';
import { hasFault, mayBlameOneJob } from '../core/exceptions.js';
import type { DispatchOutcome } from '../core/job-item.js';
import { repeatOnConflict } from '../db/repeat-on-conflict.js';
import type { NewJob } from '../store/placing/insert-jobs.js';
import { repeatsNewJob } from '../store/unique/repeats.js';

type Entry = AnyEntry<NewJob, DispatchOutcome>;

/** How many dispatches from the front get one answer. One with another `while`, or that would make a second job, does not. */
function countAlike(waiting: readonly Entry[]): number {
  const first = waiting[0]!.item;
  if (!repeatsNewJob(first, first)) return 1;
  const other = waiting.findIndex(({ item }) => item.uniqueWhile?.join() !== first.uniqueWhile?.join());
  return other < 0 ? waiting.length : other;
}

/**
 * Lets each unique or debounce key have one write at a time, so that an older payload never overtakes a newer.
 * A key that some other transaction holds is waited for here, where that ties up no connection and no other key.
 */
export class KeyTurns {
  private readonly waitingByKey = new Map<string, Entry[]>();

  constructor(private readonly write: (job: NewJob) => Promise<DispatchOutcome>) {}

  add(key: string, job: NewJob): Promise<DispatchOutcome> {
    return new Promise((resolve, reject) => {
      if (!this.waitingByKey.has(key)) void this.serve(key);
      this.waitingByKey.get(key)!.push({ item: job, resolve, reject });
    });
  }

  private async serve(key: string): Promise<void> {
    const waiting: Entry[] = [];
    this.waitingByKey.set(key, waiting);
    await setImmediate();
    while (waiting.length > 0) await this.takeTurn(waiting);
    this.waitingByKey.delete(key);
  }

  /** One write answers all that are alike: that of the first unique job, or of the last debounced one. */
  private async takeTurn(waiting: Entry[]): Promise<void> {
    const waitedThroughout = waiting.length;
    let answered = 0;
    let chosen = 0;
    try {
      const { id, isNew } = await repeatOnConflict(() => {
        answered = countAlike(waiting);
        chosen = waiting[0]!.item.debounced ? answered - 1 : 0;
        return this.write(waiting[chosen]!.item);
      });
      waiting.splice(0, answered).forEach(({ resolve }, at) => resolve({ id, isNew: isNew && at === 0 }));
    } catch (error) {
      let failed: Entry[];
      if (!mayBlameOneJob(error)) failed = waiting.splice(0);
      else
        failed = hasFault(error, 'conflict')
          ? waiting.splice(0, waitedThroughout)
          : waiting.splice(chosen, 1);
      for (const { reject } of failed) reject(error);
    }
  }
}
