import { INJECTABLE_WATERMARK } from '@nestjs/common/constants.js';
import type { BulkJob } from '../core/bulk.js';
import type { HandlerConfig } from './handler.js';
import type { PayloadSchema } from './payload-schema.js';

const HANDLER = 'queuety:handler';

export interface HandlerMetadata {
  name: string;
  config: HandlerConfig;
}

/** Makes a provider the handler of the jobs with this name. Its `handle` must take what the schema gives. */
export function QueuetyHandler<Payload>(
  name: string,
  config: HandlerConfig<NoInfer<Payload>> & { schema: PayloadSchema<unknown, Payload> },
): (
  target: abstract new (
    ...args: never[]
  ) =>
    | { handle: (payload: Payload, context: never) => unknown }
    | { handleBulk: (jobs: BulkJob<Payload>[], context: never) => unknown },
) => void;
/** Makes a provider the handler of the jobs with this name. */
export function QueuetyHandler(name: string, config?: HandlerConfig): ClassDecorator;
export function QueuetyHandler(name: string, config: HandlerConfig = {}): ClassDecorator {
  return (target) => {
    Reflect.defineMetadata(HANDLER, { name, config } satisfies HandlerMetadata, target);
    // Calling Injectable() instead would wipe a scope that the class has set with its own.
    Reflect.defineMetadata(INJECTABLE_WATERMARK, true, target);
  };
}

export function handlerMetadataOf(type: object): HandlerMetadata | undefined {
  return Reflect.getOwnMetadata(HANDLER, type) as HandlerMetadata | undefined;
}
