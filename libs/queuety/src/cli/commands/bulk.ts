import type { Command } from 'commander';
import type { BulkOptions, JobAdmin, PurgeOptions } from '../../admin/job-admin.js';
import { parser } from '../common/failures.js';
import { addCommand, addFilter, addStatus, checkDurationText } from '../common/flags.js';
import { counted } from '../common/format.js';
import { withShard } from '../common/invocation.js';
import { warnOfUnknownNames } from '../common/misspellings.js';
import { withProgress } from '../common/terminal.js';

const PURGEABLE = ['pending', 'completed', 'buried', 'cancelled'] as const;

export function addBulkCommands(program: Command): void {
  const retry = addCommand(program, 'retry-buried', 'Give every buried job one more run', [
    '',
    '--handler send_email',
  ]);
  addChange(addFilter(retry), ['Retried', 'retry'], (admin, filter, options) =>
    admin.retryBuried(filter, options),
  );

  const cancel = addCommand(program, 'cancel-all', 'Cancel the pending and processing jobs that match', [
    '--handler old_import --dry-run',
    '--status pending',
  ]);
  addStatus(addFilter(cancel), 'only pending, or only processing jobs', ['pending', 'processing']);
  addChange(cancel, ['Cancelled', 'cancel'], (admin, filter, options) => admin.cancelAll(filter, options));

  const recover = addCommand(program, 'recover', 'Take back the jobs of lost workers now', ['']);
  recover.action(() =>
    withShard(recover, async ({ admin }) => {
      const count = await admin.recover();
      return { json: { count }, text: () => `Recovered ${counted(count, 'job')}.` };
    }),
  );

  const purge = addCommand(
    program,
    'purge',
    'Delete old completed and cancelled jobs, or those of one status',
    ['', '--older-than 1d', '--status buried --queue emails'],
  );
  addFilter(
    addStatus(purge, `delete jobs of any age with this status: ${PURGEABLE.join(', ')}`, PURGEABLE),
  ).option(
    '--older-than <duration>',
    "only jobs this old (default without --status: each handler's retention)",
    parser(checkDurationText, '--older-than'),
  );
  addChange(purge, ['Purged', 'purge'], (admin, filter, options) => admin.purge(filter, options));
}

function addChange(
  command: Command,
  [done, verb]: [done: string, verb: string],
  change: (admin: JobAdmin, filter: PurgeOptions, options: BulkOptions) => Promise<number>,
): void {
  command
    .option('--dry-run', 'change nothing, and give the count')
    .action(({ dryRun = false, ...filter }: PurgeOptions & { dryRun?: boolean }) => {
      const sentence = (count: number): string =>
        `${dryRun ? `Would ${verb}` : done} ${counted(count, 'job')}.`;
      return withShard(command, async (shard) => {
        const count = await withProgress((report) =>
          change(shard.admin, filter, {
            isDryRun: dryRun,
            onProgress: (soFar) => report(`${sentence(soFar)}..`),
          }),
        );
        if (count === 0) await warnOfUnknownNames(shard, filter);
        return { json: { count }, text: () => sentence(count) };
      });
    });
}
