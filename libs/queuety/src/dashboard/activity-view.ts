import { groupBy } from '../core/collections.js';
import type { Shard } from '../nest/shard.js';
import { type Activity, readActivity } from '../store/reports/activity.js';
import { MINUTE_MS } from '../store/reports/metric-rows.js';
import type { Params } from './parameters.js';

const STEP_MINUTES = { '1h': 1, '6h': 6, '24h': 24 };
const STEPS = 60;

function totalOf(rows: readonly Activity[]) {
  const sum = (key: keyof Activity): number => rows.reduce((total, row) => total + row[key], 0);
  const [completed, failed] = [sum('completed'), sum('failed')];
  const meanOf = (total: number): number | null =>
    completed + failed > 0 ? total / (completed + failed) : null;
  return { completed, failed, meanRunMs: meanOf(sum('runMicros') / 1000), meanWaitMs: meanOf(sum('waitMs')) };
}

/** Attempts over time, and for each handler, the busiest first. The last step is still filling. */
export async function viewActivity({ store }: Shard, { window = '1h', queue }: Params) {
  const stepMs = STEP_MINUTES[window] * MINUTE_MS;
  const from = (Math.floor((await store.now()) / stepMs) - STEPS + 1) * stepMs;
  const [minutes, handlers] = await Promise.all([
    store.read((session) => readActivity(session, 'minuteAt', from, queue)),
    store.read((session) => readActivity(session, 'handler', from, queue)),
  ]);
  const byStep = groupBy(minutes, ({ minuteAt }) => Math.floor((minuteAt - from) / stepMs));
  return {
    stepMs,
    total: totalOf(minutes),
    steps: Array.from({ length: STEPS }, (_, step) => ({
      at: from + step * stepMs,
      ...totalOf(byStep.get(step) ?? []),
    })),
    handlers: handlers
      .map((row) => ({ handler: row.handler, ...totalOf([row]) }))
      .toSorted((a, b) => b.completed + b.failed - a.completed - a.failed),
  };
}
