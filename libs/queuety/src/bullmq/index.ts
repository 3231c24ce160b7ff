export { Job } from './job.js';
export type { BackoffOptions, DeduplicationOptions, JobsOptions, KeepJobs } from './job-options.js';
export { mapPriorities } from './priorities.js';
export { Queue, type QueueOptions } from './queue.js';
export type { JobSchedulerJson, JobTemplate, RepeatOptions } from './schedulers.js';
export type { JobState, JobType } from './states.js';
export { FlowProducer, QueueEvents, UnrecoverableError } from './unsupported.js';
export { type Processor, Worker, type WorkerOptions } from './worker.js';
