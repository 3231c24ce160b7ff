import { QueuetySchedule, type ScheduleOptions } from 'queuety';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { boot, handler } from '../support/app.js';

/** A handler with these decorators, top to bottom. */
export function scheduled(name: string, schedules: ScheduleOptions[], handle?, config = {}) {
  const provider = handler(name, handle, config);
  for (const options of schedules.toReversed()) QueuetySchedule(options)(provider);
  return provider;
}

/** An app whose clock can be set to any instant. */
export async function bootWithClock(database, options = {}) {
  const booted = await boot(database, options);
  const { clock, store } = booted.app.get(ENGINE).shard();
  const setClock = async (instant: string | Date) =>
    clock.advance(new Date(instant).getTime() - (await store.now()));
  return { ...booted, setClock };
}

/** Oldest first. */
export async function payloadsIn(queuety) {
  return (await queuety.list()).items.map(({ payload }) => payload).toReversed();
}
