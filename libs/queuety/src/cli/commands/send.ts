import type { Command } from 'commander';
import { checkLongKey, checkName } from '../../core/checks.js';
import { asUsage, parser, UsageError } from '../common/failures.js';
import { addCommand, checkJsonFlag } from '../common/flags.js';
import { quoted } from '../common/format.js';
import { withShard } from '../common/invocation.js';
import { addJob, jobOf } from '../common/job-argument.js';

export function addSendCommand(program: Command): void {
  const command = addCommand(program, 'send', 'Send an event to a job that waits for it, or will', [
    '42 approval',
    '42 payment --id evt_1',
    `--key order:7 approval --data '{"by":7}'`,
  ]);
  addJob(command)
    .usage('[options] [id] <event>')
    .argument('[event]', "the event's name")
    .option('--data <json>', "the event's data", parser(checkJsonFlag, '--data'))
    .option(
      '--id <event-id>',
      'the job takes an event with this id only once, however often it is sent',
      parser(checkLongKey, '--id'),
    )
    .action(() => {
      const {
        data,
        key,
        id: eventId,
      } = command.opts<{ data?: { value: unknown }; key?: string; id?: string }>();
      const [name, given] = command.args.toReversed();
      if (name === undefined || (given ?? key) === undefined)
        throw new UsageError("Give the job's id or --key, and then the event's name.");
      const find = jobOf(command, given);
      const event = asUsage(() => checkName(name, "The event's name"));
      return withShard(command, async ({ admin, dispatcher }) => {
        const id = await find(admin);
        await dispatcher.send(id, event, data?.value, { id: eventId });
        return { json: { id, event }, text: () => `Sent ${quoted(event)} to job ${id}.` };
      });
    });
}
