import type { Command } from 'commander';
import { type Check, refuse } from '../../core/checks.js';
import { printable } from '../../core/printable.js';
import { serveDashboard } from '../../dashboard/standalone.js';
import { parser } from '../common/failures.js';
import { addCommand } from '../common/flags.js';
import { databaseOf, say, shardsOf, withEngine } from '../common/invocation.js';

const DEFAULT_PORT = 7838;

const checkPort: Check<number> = (text, label) =>
  /^\s*\d+\s*$/.test(text as string) && Number(text) <= 65_535
    ? Number(text)
    : refuse(label, 'a whole number from 0 to 65535', text);

export function addDashboardCommand(program: Command): void {
  addCommand(program, 'dashboard', 'Serve the dashboard on 127.0.0.1, behind a token', ['', '--port 8080'])
    .option('--port <port>', 'the port, or 0 for a free one', parser(checkPort, '--port'), DEFAULT_PORT)
    .action(({ port }: { port: number }, command: Command) =>
      withEngine(command, async (engine) => {
        const shard = shardsOf(command, engine)[0]!;
        const database = printable(await databaseOf(shard));
        const { url, close } = await serveDashboard(engine, { port, shard: shard.name });
        const signalled = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
        await say(command, {
          json: { url },
          text: () => `The dashboard for ${database} is at\n\n  ${url}\n\nPress Ctrl-C to stop.`,
        });
        await signalled;
        await close();
      }),
    );
}
