import { defineConfig } from 'vitest/config';
import { SlowestFirst } from './test/support/slowest-first.js';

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
        exclude: ['test/browser/**', 'test/package/**'],
        globalSetup: ['test/support/bundle-programs.ts'],
      }),
      project('browser', { include: ['test/browser/*.test.ts'], testTimeout: 300_000 }),
      project('package', { include: ['test/package/*.test.ts'] }),
    ],
  },
});
