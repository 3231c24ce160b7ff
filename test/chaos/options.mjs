import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';

const FULL = { jobs: 200_000, faults: 200 };
const SHORT = { jobs: 15_000, faults: 25 };

function count(text) {
  if (!/^\d+$/.test(text.trim()) || Number(text) < 1)
    throw new InvalidArgumentError('Give a whole number from 1.');
  return Number(text);
}

export function readOptions() {
  const command = new Command('npm run chaos --')
    .description('Runs a mixed workload through faults, and checks the guarantees against a trace.')
    .addOption(
      new Option('--engine <name>').choices(['mariadb', 'mysql', 'postgres', 'sqlite']).default('mariadb'),
    )
    .option('--jobs <count>', `jobs to have acknowledged, at least (default: ${FULL.jobs})`, count)
    .option('--faults <count>', `faults to cause, at least (default: ${FULL.faults})`, count)
    .option('--short', `${SHORT.jobs} jobs and ${SHORT.faults} faults`)
    .option('--seed <number>', 'fixes the workload and the order of faults (default: random)', count)
    .option('--hostile', 'start the server with unusual but legal settings')
    .option('--pooled', 'reach PostgreSQL through PgBouncer in transaction mode')
    .addOption(
      new Option('--shards <layout>', 'have the workers serve a second shard too').choices([
        'schemas',
        'servers',
      ]),
    )
    .option('--port <number>', "the server's port on 127.0.0.1 (default: a free one)", count)
    .option('--keep', 'keep the traces, logs and data also when all is well')
    .parse();
  const given = command.opts();
  if (given.engine === 'sqlite' && (given.hostile || given.port || given.shards))
    command.error('error: --hostile, --port and --shards need a server, and SQLite has none.');
  if (given.pooled && given.engine !== 'postgres') command.error('error: --pooled needs --engine postgres.');
  return { seed: randomInt(1, 1e6), ...(given.short ? SHORT : FULL), ...given };
}
