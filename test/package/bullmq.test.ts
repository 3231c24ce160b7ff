import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { install, nest, pack, run } from './projects.js';

const timeout = 900_000;
const root = mkdtempSync(join(tmpdir(), 'queuety-package-'));
let tarball: string;

beforeAll(async () => void (tarball = await pack(root)), timeout);
afterAll(() => rmSync(root, { recursive: true, force: true }), timeout);

test.concurrent.for([
  { type: 'module', version: '12', bullmq: '6' },
  { type: 'commonjs', version: '11', bullmq: '5' },
])(
  'an app on @nestjs/bullmq $version and bullmq $bullmq compiles as $type, and runs with no Redis',
  { timeout },
  async ({ type, version, bullmq }) => {
    const folder = join(root, type);
    const dependencies = { ...nest(version, ['common', 'core', 'bullmq']), bullmq, typescript: '5' };
    await install(folder, tarball, { type, module: 'nodenext', dependencies, app: 'bullmq-app' });
    await expect(run(folder, ['node_modules/.bin/tsc']).catch((failure) => failure)).resolves.toMatchObject({
      stdout: '',
    });
    const { stdout, stderr } = await run(folder, [process.execPath, 'dist/main.js'], {
      QUEUETY_DATABASE_URL: 'sqlite:jobs.sqlite',
    });
    expect([JSON.parse(stdout), stderr]).toEqual([
      { answers: ['Hello, BullMQ', 'There is no name.'], jobs: ['greet completed 1', 'greet buried 1'] },
      '',
    ]);
  },
);
