import type { Command } from 'commander';
import { checkId } from '../../core/checks.js';
import { InvalidInputException } from '../../core/exceptions.js';
import type { BatchRecord } from '../../core/job-record.js';
import type { Shard } from '../../nest/shard.js';
import { parser } from '../common/failures.js';
import { addCommand, addLimit } from '../common/flags.js';
import { moment, table } from '../common/format.js';
import { type Answer, withShard } from '../common/invocation.js';

export function addBatchCommands(program: Command): void {
  const list = addCommand(program, 'batches', 'Show the progress of batches, newest first', ['', '7 --json']);
  addLimit(list)
    .argument('[id]', 'only this batch', parser(checkId, 'A batch id'))
    .action((id: number | undefined, { limit }: { limit?: number }) =>
      withShard(list, async (shard) => {
        if (id !== undefined) return showBatch(shard, id);
        const batches = await shard.admin.listBatches(limit);
        return { json: batches, text: () => describe(batches) };
      }),
    );

  const cancel = addCommand(program, 'cancel-batch', "Cancel a batch's jobs that have not started", ['7']);
  cancel.argument('<id>', "the batch's id", parser(checkId, 'A batch id')).action((id: number) =>
    withShard(cancel, async (shard) => {
      await shard.admin.cancelBatch(id);
      return showBatch(shard, id);
    }),
  );
}

async function showBatch({ admin }: Shard, id: number): Promise<Answer> {
  const batch = await admin.findBatch(id);
  if (!batch) throw new InvalidInputException(`There is no batch ${id}.`);
  return { json: batch, text: () => describe([batch]) };
}

function describe(batches: BatchRecord[]): string {
  if (batches.length === 0) return 'No batches.';
  return table(batches, {
    id: ({ id }) => id,
    // Rounded down, so that 100% means that every job has ended.
    progress: ({ total, pending }) => `${total === 0 ? 100 : Math.floor((100 * (total - pending)) / total)}%`,
    total: ({ total }) => total,
    pending: ({ pending }) => pending,
    completed: ({ completed }) => completed,
    buried: ({ buried }) => buried,
    cancelled: ({ cancelled }) => cancelled,
    created: ({ createdAt }) => moment(createdAt),
    finished: ({ finishedAt }) => moment(finishedAt),
  });
}
