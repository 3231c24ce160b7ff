import type { Command } from 'commander';
import { checkName } from '../../core/checks.js';
import { soleParser } from '../common/failures.js';
import { addCommand } from '../common/flags.js';
import { counted } from '../common/format.js';
import { type GlobalFlags, withApp, withShard } from '../common/invocation.js';
import { withProgress } from '../common/terminal.js';

const sentence = (count: number): string => `Erased ${counted(count, 'job')}.`;

export function addEraseCommand(program: Command): void {
  const erase = addCommand(program, 'erase', 'Delete the jobs, schedules and callbacks that have a tag', [
    '--tag user:42',
    '--tag user:42 --module dist/app.module.js',
  ]);
  erase
    .requiredOption('--tag <tag>', 'whose data to delete', soleParser(checkName, '--tag'))
    .action(({ tag }: { tag: string }) => {
      // Only the booted app can run a handler's `tags` function for the jobs that no worker has resolved.
      const run = erase.optsWithGlobals<GlobalFlags>().module === undefined ? withShard : withApp;
      return run(erase, async ({ admin }) => {
        const count = await withProgress((report) =>
          admin.erase({ tag }, (soFar) => report(`${sentence(soFar)}..`)),
        );
        return { json: { count }, text: () => sentence(count) };
      });
    });
}
