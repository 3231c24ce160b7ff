import { onTestFinished } from 'vitest';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { range } from '../support/app.js';

/** The most jobs that one transaction frees or cancels for an ending. */
export const PIECE = 1000;
/** Enough for three pieces. */
export const MANY = 2 * PIECE + 100;

export const items = (count: number, handler = 'step') =>
  range(count).map((payload) => ({ handler, payload }));

export const waitFor = (queuety, id: number, count: number, handler = 'later'): Promise<number[]> =>
  Promise.all(range(count).map((at) => queuety.dispatch(handler, at).after(id)));

/** Notes how many jobs each of the app's transactions has cancelled or made ready, where that is any. */
export function watchCommits(app) {
  const commits = { cancelled: [] as number[], ready: [] as number[] };
  const subscription = app
    .get(ENGINE)
    .shard()
    .store.afterCommit$.subscribe(({ events, ready }) => {
      const cancelled = events.filter(({ type }) => type === 'cancelled').length;
      if (cancelled > 0) commits.cancelled.push(cancelled);
      if (ready.length > 0) commits.ready.push(ready.length);
    });
  onTestFinished(() => subscription.unsubscribe());
  return commits;
}
