import type { RedisOptions } from 'bullmq';
import type { Command } from 'commander';
import { checkName } from '../../core/checks.js';
import { distinct } from '../../core/collections.js';
import { Queuety } from '../../nest/queuety.js';
import { parser } from '../common/failures.js';
import { addCommand } from '../common/flags.js';
import { counted, quoted } from '../common/format.js';
import { type GlobalFlags, withShard } from '../common/invocation.js';
import { withProgress } from '../common/terminal.js';
import { QueueImport } from '../import-bullmq/queue-import.js';
import { describeImport, type QueueReport } from '../import-bullmq/report.js';
import { checkRedisUrl, loadBullMq, withSourceQueue } from '../import-bullmq/source.js';

interface Flags {
  redis: RedisOptions;
  prefix: string;
}

export function addImportCommand(program: Command): void {
  addCommand(program, 'import-bullmq', "Copy the jobs and job schedulers of BullMQ's queues from Redis", [
    'emails reports --redis redis://localhost:6379',
    'emails --redis rediss://cache.example.com/2 --prefix shop --module dist/app.module.js',
  ])
    .argument('<queues...>', 'the names of the queues', (text, earlier: string[] = []) => [
      ...earlier,
      parser(checkName, "A queue's name")(text),
    ])
    .requiredOption(
      '--redis <url>',
      'the server to read, as redis:// or rediss://',
      parser(checkRedisUrl, '--redis'),
    )
    .option('--prefix <prefix>', "BullMQ's prefix for its keys", parser(checkName, '--prefix'), 'bull')
    .action(importQueues);
}

async function importQueues(queues: string[], flags: Flags, command: Command): Promise<void> {
  const bullMq = loadBullMq(command.optsWithGlobals<GlobalFlags>().module);
  // The app is not started, because its workers would run jobs meanwhile.
  await withShard(command, async (shard, engine) => {
    const queuety = new Queuety(engine).shard(shard.name);
    const reports: QueueReport[] = [];
    await withProgress(async (show) => {
      const onProgress = ({ queue, copiedJobs }: QueueReport): void =>
        show(`Copied ${counted(copiedJobs, 'job')} of ${quoted(queue)}...`);
      for (const name of distinct(queues))
        reports.push(
          await withSourceQueue(bullMq, name, flags, (source) =>
            new QueueImport(source, shard, queuety, onProgress).run(),
          ),
        );
    });
    if (!reports.every(({ isComplete }) => isComplete)) process.exitCode = 1;
    const count = reports.reduce((sum, { copiedJobs }) => sum + copiedJobs, 0);
    return { json: { count, queues: reports }, text: () => describeImport(reports) };
  });
}
