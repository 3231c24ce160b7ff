import type { Statement } from './pipeline.js';

export const LOCK_TIMEOUT_MS = 8000;

// A pooler keeps nothing of a session, so every transaction makes its own settings. A queue's statistics are out of date
// within seconds, and the plans that the planner would then choose read and sort whole tables.
const SETTINGS = {
  enable_seqscan: 'off',
  enable_bitmapscan: 'off',
  enable_sort: 'off',
  enable_incremental_sort: 'off',
  jit: 'off',
  lock_timeout: LOCK_TIMEOUT_MS,
};

/** A statement that makes Queuety's settings, and `more`, until the end of the transaction. It returns no row. */
export function localSettings(more: Record<string, number> = {}): Statement {
  const calls = Object.entries({ ...SETTINGS, ...more }).map(
    ([name, value]) => `set_config('${name}', '${value}', true) IS NULL`,
  );
  return { text: `SELECT WHERE ${calls.join(' OR ')}`, values: [] };
}

export const LOCAL_SETTINGS = localSettings();
