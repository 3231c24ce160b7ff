import type { Command } from 'commander';
import { checkLimit, checkSearch } from '../../admin/job-admin.js';
import { type Check, checkId, checkName, oneOf } from '../../core/checks.js';
import { checkDuration, type Duration } from '../../core/duration.js';
import { parseExactJson } from '../../core/exact-json.js';
import type { JobStatus } from '../../core/job-record.js';
import { checkPriority, type Priority } from '../../core/priority.js';
import { parser } from './failures.js';

/** Returns the text as typed, because '50y' in seconds would look like a Unix time to the next check. */
export const checkDurationText: Check<Duration> = (text, label) => {
  checkDuration(text, label);
  return text as string;
};

const PRIORITIES = ['low', 'normal', 'high', 'urgent'];

export const checkPriorityText: Check<Priority> = (text, label) =>
  checkPriority(
    /^\s*\d+\s*$/.test(text as string) ? Number(text) : PRIORITIES.indexOf(oneOf(PRIORITIES)(text, label)),
    label,
  );

/** In a box, because the argument parser takes `null` for a missing value. */
export const checkJsonFlag: Check<{ value: unknown }> = (text, label) => ({
  value: parseExactJson((text as string).trim(), label),
});

export function addCommand(program: Command, name: string, summary: string, examples: string[]): Command {
  const lines = examples.map((example) => `  queuety ${name} ${example}`.trimEnd());
  return program
    .command(name)
    .description(summary)
    .addHelpText('after', `\nExamples:\n${lines.join('\n')}`);
}

export function addId(command: Command, of: 'job' | 'batch'): Command {
  return command.argument('<id>', `the ${of}'s id`, parser(checkId, `A ${of} id`));
}

export function addFilter(command: Command): Command {
  return command
    .option('--queue <name>', 'only jobs of this queue', parser(checkName, '--queue'))
    .option('--handler <name>', 'only jobs of this handler', parser(checkName, '--handler'))
    .option(
      '--search <text>',
      'only jobs with this text in their payload, metadata or last error',
      parser(checkSearch, '--search'),
    )
    .option('--batch-id <id>', 'only jobs of this tracked batch', parser(checkId, '--batch-id'))
    .option('--parent-id <id>', 'only children of this job', parser(checkId, '--parent-id'));
}

export function addStatus(command: Command, description: string, statuses: readonly JobStatus[]): Command {
  return command.option('--status <status>', description, parser(oneOf(statuses), '--status'));
}

export function addLimit(command: Command): Command {
  return command.option(
    '--limit <count>',
    'how many to show, up to 1000 (default: 50)',
    parser(checkLimit, '--limit'),
  );
}
