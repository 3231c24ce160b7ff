import type { Command } from 'commander';
import { printable } from '../../core/printable.js';
import type { Shard } from '../../nest/shard.js';
import { addCommand } from '../common/flags.js';
import { type Answer, databaseOf, shardsOf, withEngine, withShard } from '../common/invocation.js';

export function addMigrateCommand(program: Command): void {
  addCommand(program, 'migrate', "Create or upgrade Queuety's tables", ['', '--sql > queuety.sql'])
    .option('--sql', 'print the statements, and change nothing')
    .action(({ sql }: { sql?: true }, command: Command) =>
      sql
        ? withShard(command, showStatements)
        : withEngine(command, (engine) => migrateAll(shardsOf(command, engine)), { migrate: true }),
    );
}

async function showStatements({ store }: Shard): Promise<Answer> {
  const statements = await store.pendingMigrations();
  return {
    json: { statements },
    text: () =>
      statements.map((statement) => `${statement};`).join('\n\n') || '-- The tables are up to date.',
  };
}

/** The JSON has the first shard's outcome at its top, and all outcomes under `shards` if there are several. */
async function migrateAll(shards: readonly Shard[]): Promise<Answer> {
  const outcomes: { shard: string; database: string; changed: boolean }[] = [];
  for (const shard of shards) {
    const changed = (await shard.store.pendingMigrations()).length > 0;
    // The first use of the store migrates.
    outcomes.push({ shard: shard.name, database: await databaseOf(shard), changed });
  }
  const { shard: _name, ...first } = outcomes[0]!;
  const lines = outcomes.map(
    ({ database, changed }) =>
      `The tables in ${printable(database)} ${changed ? 'are now' : 'were already'} up to date.`,
  );
  return { json: outcomes.length > 1 ? { ...first, shards: outcomes } : first, text: () => lines.join('\n') };
}
