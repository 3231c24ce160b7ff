// What the processes, the faults and the checks must agree on.

export const STALE_MS = 12_000;
/** A worker whose connections have been closed for this long cannot be told from a killed one. */
export const DISCONNECTED_MS = 8000;
export const SHUTDOWN_MS = 25_000;

export const SLOTS = 32;
export const RATE = { max: 8, windowMs: 200 };
export const GROUP_LIMIT = 2;
export const HEAVY_BUDGET = 10;
export const TICK = { cron: '* * * * * *', everyMs: 1000 };

/** Their runs are traced by their steps, and each finished step restarts their count of attempts. */
export const HANDLERS_WITH_STEPS = ['workflow', 'saga', 'loop'];

export const PASSWORD = 'chaos-password-5f1c';
/** Every payload holds it, so no log may. */
export const MARKER = 'chaos-marker-9d2e';
