import { checkFunction, checkName, refuse } from '../core/checks.js';
import type { Duration } from '../core/duration.js';
import type { Class } from '../core/job-middleware.js';
import type { ChainCatch } from '../handlers/handler.js';
import { enqueueChain } from '../store/groups/enqueue-job-group.js';
import type { Dispatcher } from './dispatcher.js';
import { checkDelay } from './job-draft.js';
import { PendingJobGroup } from './pending-job-group.js';

/** Jobs that run one after another. Nothing is stored until `dispatch()`. */
export class PendingChain<Arguments extends unknown[] = []> extends PendingJobGroup {
  private catchClass: string | null = null;
  private timing: ReturnType<typeof checkDelay> | undefined;

  /** @internal */
  constructor(
    dispatcher: Dispatcher,
    private readonly linksFor: (args: unknown[]) => unknown,
  ) {
    super(dispatcher, 'chain');
  }

  /** Holds back the first link. */
  delay(until: Duration | Date): this {
    return this.set(() => (this.timing = checkDelay(until, 'delay')));
  }

  /** A class whose `handle(job, error)` runs when a link is buried. */
  catch(type: Class<ChainCatch>): this {
    return this.set(() => {
      const { name, prototype } = checkFunction<Class>(type, 'catch');
      if (typeof prototype?.handle !== 'function') refuse('catch', 'a class with a handle() method', type);
      checkName(name, "The catch class's name");
      this.dispatcher.registry.addCatchClass(type);
      this.catchClass = name;
    });
  }

  /** Gives the id of the first link. */
  dispatch(...args: Arguments | []): Promise<number> {
    return this.send(
      (metadata) => {
        const drafts = this.dispatcher.drafts.ofItems(this.linksFor(args), 'chain', metadata);
        Object.assign(drafts[0] ?? refuse('chain', 'a list of at least one job', drafts), this.timing);
        return drafts;
      },
      (tx, links) => enqueueChain(tx, links, this.catchClass),
    );
  }
}
