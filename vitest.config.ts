import { defineConfig } from 'vitest/config';
import { SlowestFirst } from './test/support/slowest-first.js';

const SLOW_SUITES = ['browser', 'package'];

function project(name: string, settings: object) {
  return {
    resolve: { tsconfigPaths: true },
    test: {
      name,
      // Loading Nest, TypeORM and the source takes longer than most files' tests, so each process does that once.
      isolate: false,
      setupFiles: ['test/support/setup.ts'],
      testTimeout: 120_000,
      hookTimeout: 120_000,
      ...settings,
    },
  };
}

export default defineConfig({
  test: {
    // Many tests wait for a process or a server, so more files than cores can run at once.
    maxWorkers: 5,
    sequence: { sequencer: SlowestFirst },
    projects: [
      project('suite', {
        include: ['test/**/*.test.ts'],
        exclude: SLOW_SUITES.map((name) => `test/${name}/**`),
        globalSetup: ['test/support/bundle-programs.ts'],
      }),
      ...SLOW_SUITES.map((name) => project(name, { include: [`test/${name}/*.test.ts`] })),
    ],
  },
});
