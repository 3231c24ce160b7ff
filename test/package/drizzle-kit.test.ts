import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withoutQueuetyTables } from 'queuety';
import { expect, it, onTestFinished } from 'vitest';
import { boot, handler } from '../support/app.js';
import { createDatabase, serverEngines, tablesOf } from '../support/engines.js';
import { run } from './projects.js';

const DEPENDENCIES = { 'drizzle-kit': '0.31', 'drizzle-orm': '0.45', mysql2: '3', pg: '8' };

// It installs drizzle-kit, so `.ci/full` runs it and `.ci/run` does not.
it.runIf(process.env.QUEUETY_TEST_FULL && serverEngines.length > 0)(
  'drizzle-kit push leaves the tables alone with withoutQueuetyTables()',
  { timeout: 300_000 },
  async () => {
    const project = mkdtempSync(join(tmpdir(), 'queuety-drizzle-'));
    onTestFinished(() => rmSync(project, { recursive: true, force: true }));
    const write = (name: string, text: string) => writeFileSync(join(project, name), text);
    write('package.json', JSON.stringify({ dependencies: DEPENDENCIES }));
    await run(project, ['npm', 'install', '--ignore-scripts', '--no-audit', '--no-fund', '--prefer-offline']);

    for (const engine of serverEngines) {
      const database = await createDatabase(engine);
      onTestFinished(database.drop);
      const { queuety } = await boot(database, { providers: [handler('mail')] });
      await queuety.dispatch('mail');
      const before = await tablesOf(database);
      const [dialect, core] = engine === 'postgres' ? ['postgresql', 'pg'] : ['mysql', 'mysql'];
      write(
        'schema.ts',
        `import { ${core}Table, text } from 'drizzle-orm/${core}-core';
         export const product = ${core}Table('product', { name: text() });`,
      );
      const config = {
        dialect,
        schema: './schema.ts',
        dbCredentials: { url: database.url },
        tablesFilter: withoutQueuetyTables(),
      };
      write('drizzle.config.ts', `export default ${JSON.stringify(config)};`);

      await run(project, ['node', 'node_modules/drizzle-kit/bin.cjs', 'push', '--force']);

      expect((await tablesOf(database)).sort()).toEqual([...before, 'product'].sort());
      expect(await queuety.flush()).toBe(1);
    }
  },
);
