import type { StoredResult } from '../core/handler-types.js';
import type { CheckedJobs, JobList } from '../core/job-item.js';
import type { Job } from '../handlers/job.js';
import { currentApp } from './app-binding.js';
import type { PendingChain } from './pending-chain.js';
import type { PendingJob } from './pending-job.js';

type JobClass<Arguments extends unknown[], J = Job> = new (...args: Arguments) => J;

export interface DispatchableClass {
  dispatch<A extends unknown[], J extends Job>(this: JobClass<A, J>, ...args: A): PendingJob<StoredResult<J>>;
  /** Gives `null`, and constructs nothing, if the condition is false. */
  dispatchIf<A extends unknown[], J extends Job>(
    this: JobClass<A, J>,
    condition: unknown,
    ...args: A
  ): PendingJob<StoredResult<J>> | null;
  dispatchUnless<A extends unknown[], J extends Job>(
    this: JobClass<A, J>,
    condition: unknown,
    ...args: A
  ): PendingJob<StoredResult<J>> | null;
  /** A chain that starts with this job, made from the arguments of its `dispatch()`. */
  withChain<A extends unknown[], Items extends JobList<Job>>(
    this: JobClass<A>,
    links: CheckedJobs<Items>,
  ): PendingChain<A>;
}

const statics: DispatchableClass = {
  dispatch(...args) {
    return currentApp().dispatch(new this(...args));
  },
  dispatchIf(condition, ...args) {
    return condition ? currentApp().dispatch(new this(...args)) : null;
  },
  dispatchUnless(condition, ...args) {
    return condition ? null : currentApp().dispatch(new this(...args));
  },
  withChain<A extends unknown[]>(this: JobClass<A>, links: unknown) {
    return currentApp().chain((args) => {
      const isComplete = !Array.isArray(links) || (args.length === 0 && links[0] instanceof this);
      return isComplete ? links : [new this(...(args as A)), ...links];
    }) as PendingChain<A>;
  },
};

/** Adds static dispatch to a job class: `class ImportJob extends Dispatchable(Job)`. */
export function Dispatchable<Base extends abstract new (...args: never[]) => Job>(
  base: Base,
): Base & DispatchableClass {
  const Parent = base as unknown as new (...args: unknown[]) => object;
  return Object.assign(class extends Parent {}, statics) as unknown as Base & DispatchableClass;
}
