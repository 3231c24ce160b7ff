import type { Command } from 'commander';
import { type Check, refuse } from '../../core/checks.js';
import { checkPositiveDuration, formatDuration } from '../../core/duration.js';
import type { ScheduleRecord } from '../../schedules/schedules.js';
import { METRICS_KEPT_MS } from '../../store/reports/metric-rows.js';
import type { HandlerMetrics } from '../../telemetry/metrics.js';
import { parser } from '../common/failures.js';
import { addCommand } from '../common/flags.js';
import { moment, table } from '../common/format.js';
import { withShard } from '../common/invocation.js';

const checkWindow: Check<number> = (text, label) => {
  const windowMs = checkPositiveDuration(text, label);
  return windowMs <= METRICS_KEPT_MS
    ? windowMs / 1000
    : refuse(label, `at most ${formatDuration(METRICS_KEPT_MS)}`, text);
};

export function addReportCommands(program: Command): void {
  addCommand(program, 'metrics', "Show each handler's runs, failures and times", ['', '--window 24h --json'])
    .option(
      '--window <duration>',
      'how far back to look, up to 7d (default: 1h)',
      parser(checkWindow, '--window'),
    )
    .action(({ window }: { window?: number }, command: Command) =>
      withShard(command, async (shard) => {
        const metrics = await shard.metrics.read(window);
        return { json: metrics, text: () => describeMetrics(metrics) };
      }),
    );

  addCommand(program, 'schedules', 'List the schedules, the next to run first', ['', '--json']).action(
    (_flags, command: Command) =>
      withShard(command, async (shard) => {
        const schedules = await shard.schedules.list();
        return { json: schedules, text: () => describeSchedules(schedules) };
      }),
  );
}

function measured(seconds: number): string {
  if (seconds < 1) return `${Number((seconds * 1000).toPrecision(3))}ms`;
  return seconds < 600 ? `${Number(seconds.toPrecision(3))}s` : formatDuration(seconds * 1000);
}

function describeMetrics(metrics: HandlerMetrics[]): string {
  if (metrics.length === 0) return 'No attempt ended in that time.';
  return table(metrics, {
    handler: ({ handler }) => handler,
    completed: ({ completed }) => completed,
    failed: ({ failed }) => failed,
    'mean run': ({ meanRunTime }) => measured(meanRunTime),
    'p95 run': ({ p95RunTime }) => measured(p95RunTime),
    'mean wait': ({ meanWaitTime }) => measured(meanWaitTime),
  });
}

/** In the largest unit that leaves no remainder: 90 minutes must not read as 2 hours. */
function exactly(seconds: number): string {
  const [unit, size] = Object.entries({ d: 86_400, h: 3600, m: 60 }).find(
    ([, each]) => seconds % each === 0,
  ) ?? ['s', 1];
  return `${seconds / size}${unit}`;
}

function describeSchedules(schedules: ScheduleRecord[]): string {
  if (schedules.length === 0) return 'No schedules.';
  return table(schedules, {
    name: ({ name }) => name,
    handler: ({ handler }) => handler,
    when: ({ cron, timeZone, every }) =>
      every === null ? `${cron} (${timeZone})` : `every ${exactly(every)}`,
    overlap: ({ overlap }) => overlap,
    queue: ({ queue }) => queue,
    'next run': ({ nextRunAt, paused }) => (paused ? 'paused' : moment(nextRunAt)),
    'last run': ({ lastRunAt }) => moment(lastRunAt),
    'last job': ({ lastJobId }) => lastJobId,
  });
}
