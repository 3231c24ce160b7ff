import type { Log } from '../core/log.js';
import { type MetadataOptions, runWithMetadata } from '../core/metadata.js';

/** Returns a log whose lines are written inside `metadata.run`. If that fails, the line is written all the same. */
export function logAbout(
  log: Log,
  metadata: MetadataOptions,
  enter: <T>(work: () => T) => T,
  readMetadata: () => unknown,
): Log {
  if (!metadata.run) return log;
  const at = (level: keyof Log) => (message: string) => {
    let isWritten = false;
    const write = async (): Promise<void> => {
      if (isWritten) return;
      isWritten = true;
      log[level](message);
    };
    enter(() => runWithMetadata(metadata, readMetadata(), write)).catch(write);
  };
  return { log: at('log'), warn: at('warn'), error: at('error') };
}
