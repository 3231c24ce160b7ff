import type { Command } from 'commander';
import { checkName } from '../../core/checks.js';
import { parser } from '../common/failures.js';
import { addCommand, addId, checkJsonFlag } from '../common/flags.js';
import { quoted } from '../common/format.js';
import { withShard } from '../common/invocation.js';

export function addSendCommand(program: Command): void {
  const command = addCommand(program, 'send', 'Send an event to a job that waits for it, or will', [
    '42 approval',
    `42 approval --data '{"by":7}'`,
  ]);
  addId(command, 'job')
    .argument('<event>', "the event's name", parser(checkName, "The event's name"))
    .option('--data <json>', "the event's data", parser(checkJsonFlag, '--data'))
    .action((id: number, event: string, { data }: { data?: { value: unknown } }) =>
      withShard(command, async ({ dispatcher }) => {
        await dispatcher.send(id, event, data?.value);
        return { json: { id, event }, text: () => `Sent ${quoted(event)} to job ${id}.` };
      }),
    );
}
