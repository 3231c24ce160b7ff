import type { Command } from 'commander';
import type { JobAdmin } from '../../admin/job-admin.js';
import { checkId, checkName } from '../../core/checks.js';
import { InvalidInputException } from '../../core/exceptions.js';
import { asUsage, soleParser, UsageError } from './failures.js';
import { quoted } from './format.js';

/** Gives the id of the job that a command is about. */
export type JobFinder = (admin: JobAdmin) => Promise<number>;

/** A job is named by its id, or by `--key`. */
export function addJob(command: Command): Command {
  return command
    .argument('[id]', "the job's id")
    .option(
      '--key <key>',
      "in place of the id: the job's unique or debounce key",
      soleParser(checkName, '--key'),
    )
    .option('--handler <name>', 'the handler whose key that is', soleParser(checkName, '--handler'));
}

/** Checks the arguments at once, so that a mistake needs no database. */
export function jobOf(command: Command, id: string | undefined): JobFinder {
  const { key, handler } = command.opts<{ key?: string; handler?: string }>();
  if ((id === undefined) === (key === undefined)) throw new UsageError("Give either the job's id or --key.");
  if (key !== undefined) return (admin) => (handler ? admin.idOf({ handler, key }) : findByKey(admin, key));
  if (handler !== undefined) throw new UsageError('--handler goes with --key, and not with an id.');
  const checked = asUsage(() => checkId(id, 'A job id'));
  return async () => checked;
}

async function findByKey(admin: JobAdmin, key: string): Promise<number> {
  const jobs = await Promise.all((await admin.idsWithKey(key)).map((id) => admin.find(id)));
  const found = jobs.filter((job) => job !== null);
  if (found.length === 0) {
    throw new InvalidInputException(
      'No stored job has that key. If no worker has had its handler yet, name the handler with --handler.',
    );
  }
  // One handler can have two jobs, with the same text as a unique key and as a debounce key. The first is the latest.
  const handlers = [...new Set(found.map((job) => quoted(job.handler)))];
  if (handlers.length === 1) return found[0]!.id;
  throw new InvalidInputException(`Jobs of ${handlers.join(' and ')} have that key. Choose with --handler.`);
}
