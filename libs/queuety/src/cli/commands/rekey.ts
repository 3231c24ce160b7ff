import type { Command } from 'commander';
import type { RekeyResult } from '../../core/encryption.js';
import { QueuetyException } from '../../core/exceptions.js';
import { rekey } from '../../store/rekey/rekey.js';
import { addCommand } from '../common/flags.js';
import { shardsOf, withEngine } from '../common/invocation.js';

export function addRekeyCommand(program: Command): void {
  addCommand(
    program,
    'rekey',
    'Encrypt all stored data with the first key, so that older keys can be removed',
    ['--module dist/app.module.js'],
  ).action((_flags: object, command: Command) =>
    withEngine(command, async (engine) => {
      const total: RekeyResult = { rewritten: 0, unreadable: 0, isDone: true };
      for (const { store } of shardsOf(command, engine)) {
        const { rewritten, unreadable, isDone } = await rekey(store);
        total.rewritten += rewritten;
        total.unreadable += unreadable;
        total.isDone &&= isDone;
      }
      const counts = `Rows rewritten: ${total.rewritten}.${total.unreadable > 0 ? ` Values that are damaged, or whose key is missing: ${total.unreadable}.` : ''}`;
      if (!total.isDone)
        throw new QueuetyException(
          `${counts} Some process still writes with an older key. Put the new key first in every process, and run rekey again.`,
        );
      const advice =
        total.unreadable > 0
          ? 'If a key is missing here, add it and run rekey again before you remove any key.'
          : 'All data has the first key, so the older keys can be removed.';
      return {
        json: total,
        text: () => `${counts} ${advice}`,
      };
    }),
  );
}
