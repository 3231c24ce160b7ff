import { QueuetyException } from './exceptions.js';
import { printable } from './printable.js';

export interface EraseOptions {
  tag: string | number;
}

/** What an `erase` could not finish. */
export interface EraseLeftovers {
  /** The ids of the jobs that are kept until an undo is done. */
  undoing: number[];
  /** The ids of deleted jobs whose handlers have not stopped yet. */
  running: number[];
  /** The handlers that have jobs whose tags are not known yet. */
  untagged: string[];
  /** The inbox has rows that could not be taken, or new jobs with the tag keep coming. */
  hasNewJobs: boolean;
}

const MOST_NAMED = 10;

function listOf(items: readonly (string | number)[]): string {
  const named = items.slice(0, MOST_NAMED).map((item) => printable(String(item)));
  return named.join(', ') + (items.length > MOST_NAMED ? ` and ${items.length - MOST_NAMED} more` : '');
}

/** Returns a sentence for each reason, and so nothing for an erasure that is complete. */
export function reasonsOf({ undoing, running, untagged, hasNewJobs }: EraseLeftovers): string[] {
  return [
    undoing.length > 0 &&
      `These jobs are kept until their own undo, or their parent's, can no longer need them: ${listOf(undoing)}.`,
    running.length > 0 && `The handlers of these deleted jobs have not stopped yet: ${listOf(running)}.`,
    untagged.length > 0 &&
      `Some jobs of these handlers may get the tag from their handler's config, which this process lacks: ${listOf(untagged)}. Erase from an app that has those handlers.`,
    hasNewJobs && 'New jobs that may have the tag are still arriving.',
  ].filter((reason) => reason !== false);
}

/** `erase` has done all that it can do now, and must be called again. The message never holds the tag. */
export class EraseIncompleteException extends QueuetyException {
  override name = 'EraseIncompleteException';

  constructor(
    /** How many jobs this call has deleted. */
    readonly count: number,
    readonly left: EraseLeftovers,
  ) {
    super(
      `The erasure has deleted ${count} ${count === 1 ? 'job' : 'jobs'}, but is not complete and must be repeated. ${reasonsOf(left).join(' ')}`,
    );
  }
}
