import { groupBy } from '../core/collections.js';
import type { Shard } from '../nest/shard.js';
import { type Activity, readActivity } from '../store/reports/activity.js';
import { MINUTE_MS } from '../store/reports/metric-rows.js';
import type { Params } from './parameters.js';

/** Each window's number of steps, and the minutes in one step. */
const WINDOWS = { '5m': [5, 1], '1h': [60, 1], '6h': [60, 6], '24h': [60, 24] } as const;

function totalOf(rows: readonly Activity[]) {
  const sum = (key: keyof Activity): number => rows.reduce((total, row) => total + row[key], 0);
  const [completed, failed] = [sum('completed'), sum('failed')];
  const meanOf = (total: number): number | null =>
    completed + failed > 0 ? total / (completed + failed) : null;
  return { completed, failed, meanRunMs: meanOf(sum('runMicros') / 1000), meanWaitMs: meanOf(sum('waitMs')) };
}

/** Attempts over time, and for each handler, the busiest first. The last step is still filling. */
export async function viewActivity({ store }: Shard, { window = '1h', queue, handler }: Params) {
  const [steps, stepMinutes] = WINDOWS[window];
  const stepMs = stepMinutes * MINUTE_MS;
  const from = (Math.floor((await store.now()) / stepMs) - steps + 1) * stepMs;
  const [minutes, handlers] = await Promise.all([
    store.read((session) => readActivity(session, 'minuteAt', from, { queue, handler })),
    store.read((session) => readActivity(session, 'handler', from, { queue, handler })),
  ]);
  const byStep = groupBy(minutes, ({ minuteAt }) => Math.floor((minuteAt - from) / stepMs));
  return {
    stepMs,
    total: totalOf(minutes),
    steps: Array.from({ length: steps }, (_, step) => ({
      at: from + step * stepMs,
      ...totalOf(byStep.get(step) ?? []),
    })),
    handlers: handlers
      .map((row) => ({ handler: row.handler, ...totalOf([row]) }))
      .toSorted((a, b) => b.completed + b.failed - a.completed - a.failed),
  };
}
