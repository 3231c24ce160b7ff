import { defineConfig } from 'vitest/config';

const SLOW_SUITES = ['browser', 'package'];

export default defineConfig({
  resolve: { tsconfigPaths: true },
  test: {
    // Most tests wait for a process or a server, so more files than cores can run at once.
    maxWorkers: 3,
    // Loading Nest, TypeORM and the source takes longer than most files' tests, so each process does that once.
    isolate: false,
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    projects: [
      {
        extends: true,
        test: {
          name: 'suite',
          include: ['test/**/*.test.ts'],
          exclude: SLOW_SUITES.map((name) => `test/${name}/**`),
        },
      },
      ...SLOW_SUITES.map((name) => ({
        extends: true as const,
        test: { name, include: [`test/${name}/*.test.ts`] },
      })),
    ],
  },
});
