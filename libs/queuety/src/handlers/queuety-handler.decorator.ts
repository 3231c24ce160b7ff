import { INJECTABLE_WATERMARK } from '@nestjs/common/constants.js';
import type { EventRef, OneOrMore } from '../core/event-contract.js';
import { InvalidInputException } from '../core/exceptions.js';
import type { ResultFor } from '../core/handler-types.js';
import type { JobContract } from '../core/job-contract.js';
import type { PayloadSchema } from '../core/standard-schema.js';
import type { DecoratorFor, GivenPayload, TypedConfig } from './contract-types.js';
import { declarationOf, declareHandler, placeOf } from './declarations.js';
import { labelOf } from './place.js';

/**
 * Makes a class, or a method of any provider, the handler of the jobs with this name or contract. The compiler checks that
 * it takes the payload of its contract, schema or events, and that it gives the contract's result.
 *
 * With a contract, `config` adds to the contract's config. It may not replace a setting that a dispatcher applies, such as `queue`.
 */
export function QueuetyHandler<
  Contract extends JobContract = JobContract,
  Schema extends PayloadSchema = PayloadSchema,
  On extends OneOrMore<EventRef> = string,
  Size extends number = never,
>(
  handler: string | Contract,
  config?: TypedConfig<GivenPayload<Contract, Schema, On>, Contract, Schema, On, Size>,
): DecoratorFor<GivenPayload<Contract, Schema, On>, ResultFor<Contract>, NoInfer<Size>>;
export function QueuetyHandler(handler: unknown, config: unknown = {}): ClassDecorator & MethodDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    const place = placeOf('@QueuetyHandler', target, key, descriptor);
    const label = `@QueuetyHandler on ${labelOf(place)}`;
    if (handler === undefined) {
      throw new InvalidInputException(
        `${label} was given undefined as its name or contract. In an import cycle, move the contract to a file of its own.`,
      );
    }
    declareHandler(place, declarationOf(handler, config, label));
    // Calling Injectable() instead would wipe a scope that the class has set with its own.
    if (!place.method) Reflect.defineMetadata(INJECTABLE_WATERMARK, true, target);
  };
}
