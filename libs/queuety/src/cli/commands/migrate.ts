import type { Command } from 'commander';
import { QueuetyException } from '../../core/exceptions.js';
import { describeThrown } from '../../core/job-error.js';
import { printable } from '../../core/printable.js';
import type { Shard } from '../../nest/shard.js';
import { UsageError } from '../common/failures.js';
import { addCommand } from '../common/flags.js';
import { type Answer, databaseOf, shardsOf, withEngine } from '../common/invocation.js';
import { recorded } from '../common/recording.js';
import { note } from '../common/terminal.js';

interface Outcome {
  shard: string;
  database: string;
  changed: boolean;
}

export function addMigrateCommand(program: Command): void {
  addCommand(program, 'migrate', "Create or upgrade Queuety's tables", ['', '--sql > queuety.sql'])
    .option('--sql', 'print the statements, and change nothing')
    .action(({ sql }: { sql?: true }, command: Command) =>
      withEngine(
        command,
        (engine) =>
          sql ? showStatements(shardsOf(command, engine)) : migrateAll(command, shardsOf(command, engine)),
        {
          migrate: !sql,
        },
      ),
    );
}

async function showStatements([shard, ...others]: readonly Shard[]): Promise<Answer> {
  if (others.length > 0)
    throw new UsageError('Each shard has statements of its own. Name one shard with --shard.');
  const statements = await shard!.store.pendingMigrations();
  return {
    json: { statements },
    text: () =>
      statements.map((statement) => `${statement};`).join('\n\n') || '-- The tables are up to date.',
  };
}

async function migrate(command: Command, shard: Shard): Promise<Outcome> {
  const changed = (await shard.store.pendingMigrations()).length > 0;
  // The first use of the store migrates.
  const database = await databaseOf(shard);
  if (changed) await recorded(command, [shard], async () => {});
  return { shard: shard.name, database, changed };
}

const describe = ({ database, changed }: Outcome): string =>
  `The tables in ${printable(database)} ${changed ? 'are now' : 'were already'} up to date.`;

/** A shard that fails stops no other. The JSON has the first shard's outcome, and under `shards` all of them if there are several. */
async function migrateAll(command: Command, shards: readonly Shard[]): Promise<Answer> {
  const [outcomes, failures]: [Outcome[], string[]] = [[], []];
  for (const shard of shards) {
    try {
      outcomes.push(await migrate(command, shard));
    } catch (error) {
      if (shards.length === 1) throw error;
      failures.push(
        `The shard "${printable(shard.name)}" was not migrated. ${describeThrown(error).message}`,
      );
    }
  }
  if (failures.length > 0) {
    for (const outcome of outcomes) note(describe(outcome));
    throw new QueuetyException(failures.join('\n'));
  }
  const { shard: _name, ...first } = outcomes[0]!;
  return {
    json: shards.length > 1 ? { ...first, shards: outcomes } : first,
    text: () => outcomes.map(describe).join('\n'),
  };
}
