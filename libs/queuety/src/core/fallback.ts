import { rememberedDigest } from './digest.js';

/** In a worker's list of handlers, it stands for every name that is not in the list. No handler has an empty name. */
export const FALLBACK = '';

/** The entry of a worker's list that runs the jobs with this name, if the worker takes them at all. */
export const entryFor = (handlers: readonly string[], name: string): string =>
  handlers.includes(name) ? name : FALLBACK;

export const takes = (handlers: readonly string[], name: string): boolean =>
  handlers.includes(entryFor(handlers, name));

/** The name under which a queue's fallback is published, so that a dispatch need not wait for a worker to know the job's name. */
export const fallbackOf = (queue: string): string => `fallback ${rememberedDigest(queue)}`;
