import type { Random } from '../harness/random.js';
import { ALERT_QUEUE, QUEUES, TIMEOUT_SECONDS } from './catalog.js';

export type Fallback = ReturnType<typeof fallbackFrom>;

/** No app has a handler with one of these names. */
export const STRANGE_NAMES = ['order.paid', 'Order.paid', 'sync'];

export const OWN_QUEUE = 'forward';

/**
 * Which workers have the fallback. With `all` it is every worker. Otherwise it is one more worker, whose app has the
 * other handlers too and shares a queue with them (`shared`), or has no handlers and a queue of its own (`bare`).
 */
const QUEUES_BY_LAYOUT = {
  all: [ALERT_QUEUE, OWN_QUEUE, ...QUEUES],
  shared: [OWN_QUEUE, 'heavy'],
  bare: [OWN_QUEUE],
};

export function fallbackFrom(random: Random) {
  const layout = random.pick(['all', 'shared', 'bare'] as const);
  return {
    layout,
    queues: QUEUES_BY_LAYOUT[layout],
    /** The move before which the additional worker does not start. */
    firstMove: random.pick([0, 0, 6, 12]),
    config: {
      maxAttempts: random.pick([undefined, 1, 2, 4]),
      backoff: random.pick([undefined, [0.3]]),
      timeout: random.pick([undefined, undefined, TIMEOUT_SECONDS]),
      rateLimit: random.pick([
        undefined,
        undefined,
        { max: 1, window: 1 },
        { max: 2, window: 2, key: 'strangers' },
      ]),
      rerunsAfterCrash: random.pick([undefined, 1, 1, 2]),
    },
  };
}

/** The queues on which a job with a strange name may be put. */
export const jobQueuesOf = ({ queues }: Fallback) => queues.filter((queue) => queue !== ALERT_QUEUE);
