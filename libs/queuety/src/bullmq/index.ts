// The classes have BullMQ's own types, so that an app changes only its import. Its other code still names those types, as
// in `job.waitUntilFinished(queueEvents)`, and the compiler would refuse a class that merely looks the same.
import type * as BullMq from 'bullmq';
import { Job as OwnJob, type Untyped } from './job.js';
import { Queue as OwnQueue } from './queue.js';
import { FlowProducer as OwnFlowProducer, QueueEvents as OwnQueueEvents } from './unsupported.js';
import { Worker as OwnWorker } from './worker.js';

export { mapPriorities } from './priorities.js';
export { UnrecoverableError } from './unsupported.js';

/** BullMQ's `Queue`, on the Queuety of the newest open Nest app. Its `connection` is not used. */
export const Queue = OwnQueue as unknown as typeof BullMq.Queue;
export type Queue<Data = Untyped, Result = Untyped, Name extends string = string> = BullMq.Queue<
  Data,
  Result,
  Name
>;

/** BullMQ's `Worker`, on the Queuety of the newest open Nest app. It starts when that app has booted. */
export const Worker = OwnWorker as unknown as typeof BullMq.Worker;
export type Worker<Data = Untyped, Result = Untyped, Name extends string = string> = BullMq.Worker<
  Data,
  Result,
  Name
>;

/** The class of the jobs that a queue and a worker give. */
export const Job = OwnJob as unknown as typeof BullMq.Job;
export type Job<Data = Untyped, Result = Untyped, Name extends string = string> = BullMq.Job<
  Data,
  Result,
  Name
>;

/** Serves only as the argument of `job.waitUntilFinished`. It has no events. */
export const QueueEvents = OwnQueueEvents as unknown as typeof BullMq.QueueEvents;
export type QueueEvents = BullMq.QueueEvents;

/** Throws when it is constructed, and names what to use for flows. */
export const FlowProducer = OwnFlowProducer as unknown as typeof BullMq.FlowProducer;
export type FlowProducer = BullMq.FlowProducer;
