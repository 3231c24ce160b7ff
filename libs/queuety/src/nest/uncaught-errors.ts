import { Logger } from '@nestjs/common';
import { describeThrown, rebuildError, summarize } from '../core/job-error.js';
import { printable } from '../core/printable.js';
import { DEFAULT_SHARD } from '../core/shards.js';
import { currentOrigin, currentShard, keepOrigins } from '../dispatch/app-binding.js';

/** An interval can throw at every tick, and a broken stdout at every line that is logged. */
const MOST_LOGGED = 25;

let logged = 0;
let consequence = '';
let drain: (() => void) | undefined;

/** Only the name, message and stack. Node would print the error's other properties, which may hold a payload. */
function report(source: string, thrown: unknown): void {
  const log = new Logger('Queuety');
  const message = `${source} left an error that nothing caught, so ${consequence}. ${summarize(thrown)}`;
  const stack = describeThrown(thrown).stack?.split('\n').map(printable).join('\n');
  if (log.localInstance) log.error(message, stack);
  else process.stderr.write(`error: ${message}\n${stack ?? ''}\n`);
}

function onUncaught(thrown: unknown): void {
  const origin = currentOrigin();
  if (origin) origin.uncaught ??= rebuildError(describeThrown(thrown));
  const shard = currentShard() ?? DEFAULT_SHARD;
  const where = shard === DEFAULT_SHARD ? '' : ` of the shard ${printable(shard)}`;
  if (logged++ < MOST_LOGGED)
    report(origin ? `Job ${origin.id} (${printable(origin.handler)})${where}` : 'The app', thrown);
  process.exitCode = 1;
  if (drain) drain();
  else if (process.listenerCount('uncaughtException') === 1) process.exit();
}

/**
 * Calls `stop` where an error would have crashed the process, and makes the exit code 1. Node raises an unhandled
 * rejection as such an error, unless the app has chosen to deal with those itself.
 *
 * Returns a function to call when nothing is left to drain. A later error is still logged with its job, and ends
 * the process at once.
 */
export function drainOnUncaughtError(stop: () => void, outcome = 'the worker stops'): () => void {
  consequence = outcome;
  drain = stop;
  keepOrigins();
  process.off('uncaughtException', onUncaught).on('uncaughtException', onUncaught);
  return () => (drain = undefined);
}
