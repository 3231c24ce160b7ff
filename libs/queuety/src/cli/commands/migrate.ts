import type { Command } from 'commander';
import { printable } from '../../core/printable.js';
import type { Engine } from '../../nest/engine.js';
import { addCommand } from '../common/flags.js';
import { type Answer, databaseOf, withEngine } from '../common/invocation.js';

export function addMigrateCommand(program: Command): void {
  addCommand(program, 'migrate', "Create or upgrade Queuety's tables", ['', '--sql > queuety.sql'])
    .option('--sql', 'print the statements, and change nothing')
    .action(({ sql }: { sql?: true }, command: Command) =>
      withEngine(command, sql ? showStatements : migrate, { migrate: !sql }),
    );
}

async function showStatements({ store }: Engine): Promise<Answer> {
  const statements = await store.pendingMigrations();
  return {
    json: { statements },
    text: () =>
      statements.map((statement) => `${statement};`).join('\n\n') || '-- The tables are up to date.',
  };
}

async function migrate(engine: Engine): Promise<Answer> {
  const changed = (await engine.store.pendingMigrations()).length > 0;
  // The first use of the store migrates.
  const database = await databaseOf(engine);
  return {
    json: { database, changed },
    text: () => `The tables in ${printable(database)} ${changed ? 'are now' : 'were already'} up to date.`,
  };
}
