/** A live worker whose connection has closed is back within 2 or 3 seconds. */
const RECONNECT_WITHIN_MS = 8000;

/** Long enough for a worker to give up on a connection that does not answer, and to open another. */
const PULSE_WITHIN_MS = 20_000;

/** What one observer knows of one worker's silence. */
export interface Silence {
  /** The worker's own `staleTimeout`. */
  staleMs: number;
  /** For how long the observer has been connected and has seen no new heartbeat. */
  observedMs: number;
  /** For how long the worker has been silent with a free lock, since the observer last reconnected. */
  unlockedMs: number;
  /** How old the heartbeat was, by the database's clock, when the observer first saw the worker. */
  earlierMs: number;
}

/**
 * Silence counts only while the observer itself was connected. A worker is lost after 8 seconds of it with a free
 * lock, or after `staleTimeout` of it. An observer that came later may live for less than `staleTimeout`, so it takes
 * the database's word for the time before, but never for the last 8 seconds.
 *
 * Example: the database is away for an hour, which frees every lock. The first worker to be back has observed none
 * of that hour, and neither has one that starts then. So all the others have 8 seconds to come back.
 */
export function isLost({ staleMs, observedMs, unlockedMs, earlierMs }: Silence): boolean {
  const creditMs = Math.max(0, Math.min(earlierMs, staleMs - RECONNECT_WITHIN_MS));
  return unlockedMs >= RECONNECT_WITHIN_MS || observedMs + creditMs >= staleMs;
}

/**
 * A worker without a lock has a thread that sends a pulse while its event loop is blocked. It is taken for killed after
 * 20 seconds with neither a heartbeat nor a pulse, which are counted in the same way as `staleTimeout`.
 */
export function hasPulseStopped(silence: Pick<Silence, 'observedMs' | 'earlierMs'>): boolean {
  return isLost({ ...silence, staleMs: PULSE_WITHIN_MS, unlockedMs: 0 });
}
