import { declareSchedule, placeOf } from '../handlers/declarations.js';
import type { ScheduleOptions } from './schedule-options.js';

/**
 * Enqueues a job at every tick, for a handler class or for a method of any provider. It may be given more than once.
 * A method without `@QueuetyHandler` handles the jobs named `Class.method`.
 */
export function QueuetySchedule(options: ScheduleOptions): ClassDecorator & MethodDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) =>
    declareSchedule(placeOf('@QueuetySchedule', target, key, descriptor), options);
}
