import { afterAll, beforeAll, describe, it } from 'vitest';
import { range } from '../support/app.js';
import { serverEngines } from '../support/engines.js';
import { type ModelDatabase, openDatabase } from './harness/database.js';
import { runSeed } from './run-seed.js';

const {
  QUEUETY_MODEL_SEED: firstSeed,
  QUEUETY_MODEL_SEEDS: seedCount,
  QUEUETY_MODEL_TRACE: printsTrace,
} = process.env;

/**
 * Runs the model test on one engine. Simulated time belongs to the whole process, so seeds run one after another, and
 * each engine has a file of its own. Without the variables, each engine runs other seeds, so that CI covers more.
 */
export function describeModel(engine: string, usualSeeds: number[]) {
  const isChosen = firstSeed !== undefined || seedCount !== undefined;
  const seeds = isChosen ? range(Number(seedCount ?? 1), Number(firstSeed ?? 1)) : usualSeeds;

  describe.runIf(['sqlite', ...serverEngines].includes(engine))(`all features together on ${engine}`, () => {
    let database: ModelDatabase;
    beforeAll(async () => void (database = await openDatabase(engine)));
    afterAll(() => database?.drop());

    it.each(seeds)('keeps every promise with seed %i', async (seed) => {
      const { faults, trace } = await runSeed(database, seed);
      if (faults.size === 0) return void (printsTrace && console.log(trace.join('\n')));
      const command = `QUEUETY_MODEL_SEED=${seed} npx vitest run --project suite test/model/${engine}`;
      const lines = [
        `Seed ${seed} on ${engine}: ${[...faults].join('\n')}`,
        `To repeat it: ${command}`,
        trace.join('\n'),
      ];
      throw Object.assign(new Error(lines.join('\n\n')), { stack: '' });
    });
  });
}
