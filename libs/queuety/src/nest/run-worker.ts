import { Logger } from '@nestjs/common';
import { Command, CommanderError } from 'commander';
import { checkFunction, shapeOf, unchecked } from '../core/checks.js';
import { InvalidInputException, QueuetyException } from '../core/exceptions.js';
import {
  type CheckedWorkerOptions,
  WORKER_OPTIONS,
  type WorkerOptions,
} from '../worker/common/worker-options.js';
import { type AppModule, hostApp, type LoggerOption, type Setup } from './host-app.js';
import { addWorkerFlags, namesIn, workerFlagsOf } from './worker-flags.js';
import { workInProcess } from './worker-process.js';

export interface RunWorkerOptions extends WorkerOptions {
  /** Nest's own option of that name. */
  logger?: LoggerOption;
  /** Runs before any job. Logs are buffered until it has, so that `app.useLogger()` takes every line. */
  setup?: Setup;
}

const checkOptions = shapeOf({ ...WORKER_OPTIONS, logger: unchecked, setup: checkFunction });

const WRONG_USAGE = 2;

/** Gives nothing when the process should end: after `--help`, or wrong usage. */
function readOptions(options: RunWorkerOptions): CheckedWorkerOptions | undefined {
  try {
    const command = addWorkerFlags(new Command('worker').description('Runs Queuety jobs.').exitOverride());
    command.option(
      '--shard <names>',
      'shards to serve, with commas between (default: all)',
      namesIn('--shard'),
    );
    return { ...checkOptions(options, 'runWorker'), ...workerFlagsOf(command.parse()) };
  } catch (error) {
    if (error instanceof InvalidInputException) process.stderr.write(`error: ${error.message}\n`);
    else if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : WRONG_USAGE;
    return undefined;
  }
}

/** Boots the module without HTTP and works its jobs until a signal comes. Flags on the command line beat `options`. */
export async function runWorker(module: AppModule, options: RunWorkerOptions = {}): Promise<void> {
  const checked = readOptions(options);
  if (!checked) return;
  const { logger, setup } = options;
  if (logger !== undefined) Logger.overrideLogger(logger);
  try {
    await workInProcess(() => hostApp(module, { logger, setup }), checked);
  } catch (error) {
    if (!(error instanceof QueuetyException)) throw error;
    // Not through the logger, which may be switched off.
    process.stderr.write(`error: ${error.message}\n`);
    // A boot that fails half-way leaves the app's own connections open, and no app to close them.
    process.exit(1);
  }
}
