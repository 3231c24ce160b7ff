import type { JobOptions } from './job-options.js';

/** The job that some user code was called for. It holds no payload, since sockets and timers keep it alive. */
export interface Origin {
  readonly id: number;
  readonly handler: string;
  /** The job was made for a burial, and so is whatever it dispatches. */
  readonly isAlert?: boolean;
  /** The first error from that code which nothing caught. */
  uncaught?: Error;
  /** What that code has last dispatched or sent outside a step. A replay would do the same again. */
  strayDispatch?: string;
}

export const originOf = ({ id, handler }: Origin, { isAlert }: JobOptions): Origin => ({
  id,
  handler,
  isAlert,
});
