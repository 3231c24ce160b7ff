import { type BulkContext, type BulkJob, QueuetyHandler } from 'queuety';
import { latch } from '../support/app.js';

/** The bulk handler `track`, which notes the payloads of each call. `extras` become its other methods. */
export function tracker(
  config: object,
  handleBulk: (jobs: BulkJob<any>[], context: BulkContext) => unknown = () => {},
  extras = {},
) {
  const calls: any[][] = [];
  class Track {
    handleBulk(jobs: BulkJob[], context: BulkContext) {
      calls.push(jobs.map(({ payload }) => payload));
      return handleBulk(jobs, context);
    }
  }
  Object.assign(Track.prototype, extras);
  QueuetyHandler('track', config)(Track);
  return { calls, Track };
}

/** The same, with calls that stay in mid-run until `finish()`. */
export function heldTracker(config: object) {
  const [started, finished] = [latch(), latch()];
  const held = tracker(config, (jobs, { signal }) => (started.open({ jobs, signal }), finished.opened));
  const first = started.opened as Promise<{ jobs: BulkJob[]; signal: AbortSignal }>;
  return { ...held, started: first, finish: () => finished.open() };
}

export const tracks = (payloads: unknown[], more = {}) =>
  payloads.map((payload) => ({ handler: 'track', payload, ...more }));

export const fieldOf = (queuety, ids: number[], field: string) =>
  Promise.all(ids.map(async (id) => (await queuety.find(id))[field]));

export const readyCount = async (queuety) => (await queuety.queues())[0].ready;
