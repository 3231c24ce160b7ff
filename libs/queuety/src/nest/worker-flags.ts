import type { Command } from 'commander';
import type { Check } from '../core/checks.js';
import type { Concurrency } from '../core/concurrency.js';
import { type CheckedWorkerOptions, WORKER_OPTIONS } from '../worker/common/worker-options.js';

const parser =
  <T>(check: Check<T>, flag: string) =>
  (text: string): T =>
    check(text, flag);

/** Parses a flag that takes names with commas between, and that may be repeated. */
export const namesIn =
  (flag: string) =>
  (text: string, earlier: string[] = []): string[] =>
    WORKER_OPTIONS.queues(
      [
        ...earlier,
        ...text
          .split(',')
          .map((name) => name.trim())
          .filter(Boolean),
      ],
      flag,
    );

export function addQueueFlags(command: Command): Command {
  const slots: string[] = [];
  const addSlots = (text: string): Concurrency => {
    // A later number replaces an earlier number, so that a script's flag can be overridden. Named queues are collected.
    if (!text.includes('=')) slots.splice(0, Infinity, ...slots.filter((each) => each.includes('=')));
    slots.push(text);
    return WORKER_OPTIONS.concurrency(slots.join(), '--concurrency');
  };
  return command
    .option(
      '--queue <names>',
      'queues to work, in strict order, with commas between (default: all, in turns)',
      namesIn('--queue'),
    )
    .option(
      '--concurrency <count>',
      'jobs to run at once, in all or by queue, as in video=2,email=50 (default: 10)',
      addSlots,
    );
}

export function addWorkerFlags(command: Command): Command {
  const { workers, shutdownTimeout, maxJobs, maxMemory, maxCostUnits, isolatedProcesses } = WORKER_OPTIONS;
  return addQueueFlags(command)
    .option('--once', 'claim once, run that, and exit')
    .option('--workers <count>', 'run this many supervised processes', parser(workers, '--workers'))
    .option(
      '--shutdown-timeout <duration>',
      'time for running jobs to finish (default: 25s)',
      parser(shutdownTimeout, '--shutdown-timeout'),
    )
    .option('--max-jobs <count>', 'exit after this many attempts', parser(maxJobs, '--max-jobs'))
    .option(
      '--max-memory <MiB>',
      'exit when the process has grown to this',
      parser(maxMemory, '--max-memory'),
    )
    .option(
      '--max-cost-units <units>',
      'the most cost units to run at once',
      parser(maxCostUnits, '--max-cost-units'),
    )
    .option(
      '--isolated-processes <count>',
      'the most child processes for isolated jobs (default: one a core)',
      parser(isolatedProcesses, '--isolated-processes'),
    );
}

/** The worker options among a parsed command's flags. Those not given are left out. */
export function workerFlagsOf(command: Command): CheckedWorkerOptions {
  const { queue, ...flags } = command.opts<Record<string, unknown>>();
  const given = Object.entries({ ...flags, queues: queue, shards: command.optsWithGlobals().shard });
  return Object.fromEntries(given.filter(([name, value]) => name in WORKER_OPTIONS && value !== undefined));
}
