// Node spends a second on loading the files of Nest, TypeORM and Queuety, and the suite starts hundreds of processes.
// A bundle loads in a quarter of that time, so `start` runs the programs below from bundles of the built package.
// All other programs, and those of the package tests, load dist/ as a user's app does.
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import type { TestProject } from 'vitest/node';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** List a program if many tests start it, unless it loads modules at run time or a test reads its stack traces. */
const PROGRAMS = [
  'dist/esm/cli/main.js',
  'test/batches/dying-app.mjs',
  'test/bullmq/stuck-app.mjs',
  'test/claims/worker.mjs',
  'test/faults/worker.mjs',
  'test/isolation/worker.mjs',
  'test/job-classes/dispatcher.mjs',
  'test/limits/fixtures/worker.mjs',
  'test/schedules/fixtures/worker.mjs',
  'test/support/peer.mjs',
  'test/workers/fixtures/exactly-once-worker.mjs',
  'test/workers/fixtures/holding-worker.mjs',
  'test/workers/fixtures/run-worker-app.mjs',
];

/** The drivers, and the optional packages that Nest and Queuety import only if they are needed. */
const EXTERNAL = [
  '@nestjs/microservices',
  '@nestjs/platform-*',
  '@nestjs/websockets',
  '@opentelemetry/*',
  '@photostructure/sqlite',
  'bullmq',
  'class-transformer',
  'class-validator',
  'mysql2',
  'pg',
  'reflect-metadata',
];

/** Shared chunks load in no fixed order, and any of them may use decorators. CommonJS packages need `require`. */
const BANNER = `
  import 'reflect-metadata';
  const require = process.getBuiltinModule('module').createRequire(import.meta.url);`;

/** Vitest's global setup. It provides `bundles`, which maps the path of each program to the path of its bundle. */
export default async function bundlePrograms(project: TestProject) {
  // Inside the repository, so that a bundle finds the external packages.
  const folder = mkdtempSync(join(ROOT, 'dist/test-programs-'));
  await build({
    absWorkingDir: ROOT,
    entryPoints: PROGRAMS,
    outbase: ROOT,
    outdir: folder,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    splitting: true,
    platform: 'node',
    format: 'esm',
    keepNames: true,
    external: EXTERNAL,
    // Without the paths of tsconfig.json, `queuety` is the built package.
    tsconfigRaw: {},
    banner: { js: BANNER },
    logLevel: 'error',
  });
  const bundleOf = (program: string) => join(folder, program.replace(/\.js$/, '.mjs'));
  project.provide('bundles', Object.fromEntries(PROGRAMS.map((each) => [join(ROOT, each), bundleOf(each)])));
  return () => rmSync(folder, { recursive: true, force: true });
}
