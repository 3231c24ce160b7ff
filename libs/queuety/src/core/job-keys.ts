import { digest } from './digest.js';

/** Names the latest job of a handler with a unique or debounce key. */
export interface JobKey {
  handler: string;
  key: string;
}

/** A job's id, or its key. */
export type JobLocator = number | JobKey;

export const uniqueDigest = ({ handler, key }: JobKey): string => digest('key', handler, key);

export const debounceDigest = ({ handler, key }: JobKey): string => digest('debounce', handler, key);
