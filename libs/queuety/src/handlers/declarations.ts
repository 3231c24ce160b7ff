import { InvalidInputException } from '../core/exceptions.js';
import { isJobContract, type JobContract } from '../core/job-contract.js';
import { refuseConflicts } from './contract-config.js';
import { configOfContract } from './define-job.js';
import { type CheckedConfig, checkHandlerConfig } from './handler.js';
import { labelOf, type Place } from './place.js';

// What `@QueuetyHandler` and `@QueuetySchedule` have recorded. A method's record is kept on its class and not on its function,
// which another decorator, such as `@Transactional()`, may replace.

const HANDLER = 'queuety:handler';
const SCHEDULES = 'queuety:schedules';
const METHODS = 'queuety:methods';

/** A handler's name and config, as a decorator or `register` was given them. */
export interface Declaration {
  name: string;
  contract?: JobContract;
  config: unknown;
  /** Says in an error where the config was written. */
  label: string;
}

export function declarationOf(handler: unknown, config: unknown, label: string): Declaration {
  return isJobContract(handler)
    ? { name: handler.name, contract: handler, config, label }
    : { name: handler as string, config, label };
}

const checkedConfigs = new WeakMap<Declaration, CheckedConfig>();

/** Returns the declared config together with the contract's. Throws for a bad one. */
export function configOf(declaration: Declaration): CheckedConfig {
  let checked = checkedConfigs.get(declaration);
  if (checked) return checked;
  const { contract, config, label } = declaration;
  const own = checkHandlerConfig(config, label);
  refuseConflicts(contract, own, label);
  checked = { ...(contract && configOfContract(contract)), ...own };
  checkedConfigs.set(declaration, checked);
  return checked;
}

/** Turns a decorator's arguments into its place, and refuses a place where it would do nothing. */
export function placeOf(
  decorator: string,
  target: object,
  key?: string | symbol,
  descriptor?: PropertyDescriptor,
): Place {
  if (key === undefined) return { type: target as Function };
  const isStatic = typeof target === 'function';
  const type = isStatic ? target : target.constructor;
  if (isStatic || typeof key !== 'string' || typeof descriptor?.value !== 'function') {
    throw new InvalidInputException(
      `${decorator} on ${type.name}.${String(key)} would do nothing. Put it on a class, or on a named method that is not static.`,
    );
  }
  Reflect.defineMetadata(METHODS, [...new Set([...ownMethodsOf(type), key])], type);
  return { type, method: key };
}

const ownMethodsOf = (type: object): string[] =>
  (Reflect.getOwnMetadata(METHODS, type) as string[] | undefined) ?? [];

export function declareHandler(place: Place, declaration: Declaration): void {
  if (place.method && handlerOn(place.type, place.method))
    throw new InvalidInputException(
      `${labelOf(place)} has @QueuetyHandler twice. Give each name its own method.`,
    );
  Reflect.defineMetadata(HANDLER, declaration, place.type, place.method!);
}

export function declareSchedule({ type, method }: Place, options: unknown): void {
  // Decorators are applied from the bottom up.
  Reflect.defineMetadata(SCHEDULES, [options, ...schedulesOn(type, method)], type, method!);
}

export function handlerOn(type: object, method?: string): Declaration | undefined {
  return Reflect.getOwnMetadata(HANDLER, type, method!) as Declaration | undefined;
}

function schedulesOn(type: object, method?: string): unknown[] {
  return (Reflect.getOwnMetadata(SCHEDULES, type, method!) as unknown[] | undefined) ?? [];
}

/** A schedule on the `handle` method of a handler class is the class's own, and makes no second handler. */
const isOwnHandle = (type: object, method: string): boolean =>
  method === 'handle' && handlerOn(type) !== undefined && !handlerOn(type, method);

export function schedulesOfClass(type: object): unknown[] {
  return [...schedulesOn(type), ...(isOwnHandle(type, 'handle') ? schedulesOn(type, 'handle') : [])];
}

/** A method that handles jobs. */
export interface HandlerMethod {
  method: string;
  declaration: Declaration;
  schedules: unknown[];
}

/** Returns the class's decorated methods, with those that it inherits. One with only schedules is named `Class.method`. */
export function handlerMethodsOf(type: Function): HandlerMethod[] {
  const found = new Map<string, HandlerMethod>();
  for (let owner: unknown = type; typeof owner === 'function'; owner = Object.getPrototypeOf(owner)) {
    for (const method of ownMethodsOf(owner)) {
      if (found.has(method) || isOwnHandle(owner, method)) continue;
      const name = labelOf({ type, method });
      const declaration = handlerOn(owner, method) ?? { name, config: {}, label: name };
      found.set(method, { method, declaration, schedules: schedulesOn(owner, method) });
    }
  }
  return [...found.values()];
}
