import type { Class } from '../core/job-middleware.js';
import type { Handler } from './handler.js';

/** A `class` has a read-only prototype. One that was compiled to a plain function has methods on its prototype. */
export function isClass(given: Function): boolean {
  const prototype = Object.getOwnPropertyDescriptor(given, 'prototype');
  if (!prototype) return false;
  return !prototype.writable || ['handle', 'handleBulk'].some((name) => name in Object(prototype.value));
}

/** Wraps a function in a handler class, so that the rest of Queuety knows only classes. The config decides which method is called. */
export function classForFunction(handle: Function, name: string): Class<Handler> {
  class FunctionHandler {
    handle(payload: unknown, context: unknown): unknown {
      return handle(payload, context);
    }

    handleBulk(jobs: unknown, context: unknown): unknown {
      return handle(jobs, context);
    }
  }
  return Object.defineProperty(FunctionHandler, 'name', { value: name });
}
