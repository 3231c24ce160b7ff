import { checkCount, required, shapeOf } from '../core/checks.js';
import type { Demand } from '../core/demand.js';
import { checkPositiveDuration, type Duration } from '../core/duration.js';
import { UnrecoverableException } from '../core/exceptions.js';
import type { JobContext } from '../core/job-context.js';
import type { JobMiddleware } from '../core/job-middleware.js';
import {
  DEMAND,
  exclusiveDemand,
  failureDemand,
  keyFor,
  rateDemands,
  type Subject,
} from '../limits/demands.js';
import {
  type AnyPayload,
  checkKeyOrFunction,
  checkRate,
  type Key,
  type RateLimitOptions,
} from '../limits/rate-limit.js';
import { controlsOf } from './pipeline.js';

/** A limit is applied when the job is claimed, so that a job that has to wait is never started at all. */
export abstract class LimitMiddleware implements JobMiddleware {
  constructor(private readonly demandsOf: (subject: Subject) => Demand[]) {}

  /** @internal */
  [DEMAND](subject: Subject): Demand[] {
    return this.demandsOf(subject);
  }

  handle(context: JobContext, next: () => Promise<unknown>): Promise<unknown> {
    if (controlsOf(context)?.listed.includes(this) === false) {
      throw new UnrecoverableException(
        `${this.constructor.name} limits nothing when another middleware calls it. List it in middleware() itself.`,
      );
    }
    return next();
  }
}

export class RateLimited<Payload = AnyPayload> extends LimitMiddleware {
  constructor(options: RateLimitOptions<Payload>) {
    const rate = checkRate(options, 'RateLimited');
    super((subject) => rateDemands(rate, subject));
  }
}

const checkOverlapOptions = shapeOf({ key: checkKeyOrFunction });

/**
 * One job with this key runs at a time, whatever its handler. The others wait, in order. A workflow keeps the key until
 * it ends, also while it sleeps or waits.
 */
export class WithoutOverlapping<Payload = AnyPayload> extends LimitMiddleware {
  constructor(options: { key: Key<Payload> }) {
    const key = required(checkOverlapOptions(options, 'WithoutOverlapping').key, 'WithoutOverlapping.key');
    super((subject) => [exclusiveDemand('overlap', keyFor(key, subject, "WithoutOverlapping's key"))]);
  }
}

const checkThrottleOptions = shapeOf({
  max: checkCount,
  window: checkPositiveDuration,
  key: checkKeyOrFunction,
});

/** After `max` failures within `window`, the handler's jobs wait until the oldest of them has aged out. */
export class ThrottlesExceptions<Payload = AnyPayload> extends LimitMiddleware {
  constructor(options: { max: number; window: Duration; key?: Key<Payload> }) {
    checkThrottleOptions(options, 'ThrottlesExceptions');
    const rate = checkRate(options, 'ThrottlesExceptions');
    super((subject) => [failureDemand(rate, subject)]);
  }
}
