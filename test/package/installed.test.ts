import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { createDatabase, serverEngines } from '../support/engines.js';
import {
  bundle,
  GIT_URL,
  install,
  installNode,
  installWithoutCompiler,
  pack,
  PROJECTS,
  run,
} from './projects.js';

const timeout = 900_000;
const isFull = Boolean(process.env.QUEUETY_TEST_FULL);
const root = mkdtempSync(join(tmpdir(), 'queuety-package-'));
const folderOf = (project) => join(root, `app-${PROJECTS.indexOf(project)}`);
const driverless = join(root, 'driverless');
const compilerOutput = new Map<object, string>();
const databases: { drop(): Promise<unknown> }[] = [];

/** The first project is an ESM app on Nest 12, as the apps of `installWithoutCompiler` are. */
const copyCompiledApp = (folder: string) =>
  cpSync(join(folderOf(PROJECTS[0]), 'dist'), join(folder, 'dist'), { recursive: true });

beforeAll(async () => {
  const tarball = await pack(root);
  const installing = PROJECTS.map(async (project) => {
    await install(folderOf(project), tarball, project);
    const { stdout } = await run(folderOf(project), ['node_modules/.bin/tsc']).catch((failure) => failure);
    compilerOutput.set(project, stdout);
  });
  await Promise.all([...installing, installWithoutCompiler(driverless, `file:${tarball}`)]);
  copyCompiledApp(driverless);
}, timeout);

afterAll(async () => {
  await Promise.all(databases.map((database) => database.drop()));
  rmSync(root, { recursive: true, force: true });
}, timeout);

async function newDatabase(engine = 'sqlite') {
  const database = await createDatabase(engine);
  databases.push(database);
  return { QUEUETY_DATABASE_URL: database.url };
}

async function expectAppToWork(
  folder: string,
  { engine = 'sqlite', node = process.execPath, main = 'dist/main.js' } = {},
) {
  const { stdout, stderr } = await run(folder, [node, main], await newDatabase(engine));
  expect(stderr).toBe('');
  expect(JSON.parse(stdout)).toEqual({
    handler: 'Hello, handler',
    jobClass: 'Hello, job class',
    scopes: [1, 2],
    transactions: engine === 'sqlite' ? undefined : { committed: 'Hello, commit', rolledBack: null },
    dashboard: 200,
    testKit: 'QueuetyTestingModule',
    timeline: ['job started', 'job finished', 'AppModule destroyed', 'Greeter destroyed', 'Cache destroyed'],
  });
}

test('the lockfile names no registry, so it installs from any', () => {
  expect(readFileSync('package-lock.json', 'utf8')).not.toContain('"resolved"');
});

describe.concurrent('installed with scripts, no compiler and no database driver', { timeout }, () => {
  test('the app runs jobs on SQLite', () => expectAppToWork(driverless));

  test('an esbuild bundle of the app runs jobs on SQLite', async () => {
    await bundle(driverless, 'module', join(driverless, 'bundle.js'));
    await expectAppToWork(driverless, { main: 'bundle.js' });
  });
});

describe.concurrent.each(PROJECTS)('installed without scripts in $title', { timeout }, (project) => {
  const folder = folderOf(project);
  const hasDriverFor = (engine) => (engine === 'postgres' ? 'pg' : 'mysql2') in project.dependencies;
  const engines = serverEngines.filter(hasDriverFor);
  const bin = (name: string, args: string[], env = {}) =>
    run(folder, [`node_modules/.bin/${name}`, ...args], env);

  if ('jest' in project.dependencies) {
    test('it works under Jest, which then ends by itself', async () => {
      const { stdout, stderr } = await bin('jest', ['--json', '--runInBand'], await newDatabase());
      expect(JSON.parse(stdout)).toMatchObject({ numPassedTests: 3, numFailedTests: 0 });
      expect(stderr).not.toContain('did not exit');
    });
  }

  test('it brings its two builds, and no optional peer that the app lacks', () => {
    expect(readdirSync(join(folder, 'node_modules/queuety/dist'))).toEqual(['cjs', 'esm']);
    for (const peer of Object.keys(manifest.peerDependenciesMeta))
      expect(existsSync(join(folder, 'node_modules', peer)), peer).toBe(peer in project.dependencies);
  });

  test.for(serverEngines.filter((engine) => !hasDriverFor(engine)))(
    'it names the package that %s needs',
    async (engine) => {
      await expect(bin('queuety', ['migrate'], await newDatabase(engine))).rejects.toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`npm install ${engine === 'postgres' ? 'pg' : 'mysql2'}`),
      });
    },
  );

  test('the types compile, with skipLibCheck off', () => {
    expect(compilerOutput.get(project)).toBe('');
    expect(existsSync(join(folder, 'dist/app.module.d.ts'))).toBe(true);
  });

  test.for(['sqlite', ...engines])('the app runs jobs on %s, and drains first', (engine) =>
    expectAppToWork(folder, { engine }),
  );

  if (!('pg' in project.dependencies && 'mysql2' in project.dependencies)) {
    test('esbuild bundles the app, and on a server the bundle needs no node_modules', async () => {
      const elsewhere = mkdtempSync(join(root, 'bundle-'));
      const main = project.type === 'module' ? 'main.mjs' : 'main.cjs';
      await bundle(folder, project.type, join(elsewhere, main));
      expect(readdirSync(elsewhere)).toEqual([main]);
      for (const engine of engines) await expectAppToWork(elsewhere, { engine, main });
    });
  }

  test("the command works the app's jobs", async () => {
    const env = await newDatabase();
    await bin('queuety', ['migrate'], env);
    await bin('queuety', ['dispatch', 'GreetJob', '--payload', '{"name":"command"}'], env);
    await bin('queuety', ['flush', '--module', 'dist/app.module.js'], env);
    const { stdout } = await bin('queuety', ['inspect', '1', '--json'], env);
    expect(JSON.parse(stdout)).toMatchObject({ status: 'completed', result: 'Hello, command' });
  });

  test('on a platform with no SQLite binary, SQLite says so and the servers work', async () => {
    // The addon's loader takes the processor's architecture from this variable.
    const migrate = async (engine: string) =>
      bin('queuety', ['migrate'], { ...(await newDatabase(engine)), npm_config_arch: 's390x' });
    await expect(migrate('sqlite')).rejects.toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/@photostructure\/sqlite does not load.*arch=s390x/),
    });
    for (const engine of engines) await migrate(engine);
  });
});

describe.runIf(isFull)('with QUEUETY_TEST_FULL', { timeout }, () => {
  test.for([22, 24])(
    'the apps that were installed without scripts run jobs on SQLite on Node %i',
    async (major) => {
      const node = await installNode(join(root, `node-${major}`), major);
      expect((await run(root, [node, '--version'])).stdout).toMatch(`v${major}.`);
      for (const project of PROJECTS) await expectAppToWork(folderOf(project), { node });
    },
  );

  test('the last commit installs from a git URL with no compiler, and runs jobs on SQLite', async () => {
    const folder = join(root, 'from-git');
    const { stdout: commit } = await run('.', ['git', 'rev-parse', 'HEAD']);
    await installWithoutCompiler(folder, `${GIT_URL}#${commit.trim()}`);
    copyCompiledApp(folder);
    await expectAppToWork(folder);
  });
});
