import { cpSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it, onTestFinished } from 'vitest';
import { serverEngines } from '../support/engines.js';
import { run } from './projects.js';

const checkout = fileURLToPath(new URL('../..', import.meta.url));

/** The versions that the checkout does not have. Most of them need Node 22. */
const DEPENDENCIES = {
  '@mikro-orm/core': '7',
  '@mikro-orm/mysql': '7',
  '@mikro-orm/postgresql': '7',
  '@prisma/orm-postgres': '8',
  'drizzle-orm': '1.0.0-rc.6',
  kysely: '0.29',
  postgres: '3',
  [`node-${process.platform}-${process.arch}`]: '22',
};

const TESTS = ['adapters', 'injected-transaction', 'spans'].map((name) => `transactions/${name}.test.ts`);

const CONFIG = {
  resolve: { tsconfigPaths: true },
  test: { maxWorkers: 3, testTimeout: 120_000, hookTimeout: 120_000 },
};

// It takes over a minute, so `.ci/full` runs it and `.ci/run` does not.
it.runIf(process.env.QUEUETY_TEST_NEWEST_ORMS && serverEngines.length > 0)(
  "passes the adapters' tests with MikroORM 7, Prisma 8, Kysely 0.29, Drizzle 1 and postgres.js 3",
  { timeout: 600_000 },
  async () => {
    const folder = mkdtempSync(join(tmpdir(), 'queuety-orms-'));
    onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
    // A package that the project does not install is found one folder up, among those of the checkout.
    symlinkSync(join(checkout, 'node_modules'), join(folder, 'node_modules'));
    const project = join(folder, 'project');
    mkdirSync(project);
    writeFileSync(
      join(project, 'package.json'),
      JSON.stringify({ type: 'module', dependencies: DEPENDENCIES }),
    );
    await run(project, ['npm', 'install', '--ignore-scripts', '--no-audit', '--no-fund', '--prefer-offline']);

    for (const path of ['libs/queuety', 'test/support', 'test/transactions', 'tsconfig.json'])
      cpSync(join(checkout, path), join(project, path), { recursive: true });
    writeFileSync(join(project, 'vitest.config.js'), `export default ${JSON.stringify(CONFIG)};`);
    const orms = join(project, 'test/transactions/orms.ts');
    renameSync(orms, join(orms, '../usual-orms.ts'));
    cpSync(new URL('newest-orms/orms.ts', import.meta.url), orms);

    const node = join(project, `node_modules/node-${process.platform}-${process.arch}/bin/node`);
    const vitest = [join(checkout, 'node_modules/vitest/vitest.mjs'), 'run'];
    const outcome = await run(project, [node, ...vitest, ...TESTS]).catch((failure) => failure);
    expect(outcome.code, outcome.stdout + outcome.stderr).toBeUndefined();
    expect(outcome.stdout).toMatch(/Test Files +3 passed/);
  },
);
