// newest-orms.test.ts copies this file over test/transactions/orms.ts, and keeps that file as usual-orms.ts.
import { defineContract, postgres15, postgresDriver } from '@prisma/orm-postgres/contract-builder';
import postgres from '@prisma/orm-postgres/runtime';
import { fromPrisma } from 'queuety/transactions';
import { onTestFinished } from 'vitest';
import { opening, ormsFor as usualOrmsFor } from './usual-orms.js';

const openPrisma8 = opening(async ({ url }) => {
  const contract = defineContract({ requiredCapabilities: [...postgres15, ...postgresDriver] }, () => ({
    models: {},
  }));
  const db = postgres({ contract, url });
  onTestFinished(() => db.close());
  return {
    client: db,
    adapt: fromPrisma,
    begin: (work) => db.transaction(work),
    query: (tx, text) => tx.execute(tx.raw.sql([text]).affectedCount().build()),
  };
});

export const ormsFor = (engine: string) => [
  ...usualOrmsFor(engine).filter(([name]) => /Drizzle|Kysely|MikroORM/.test(name)),
  ...(engine === 'postgres' ? [['Prisma 8', openPrisma8] as const] : []),
];
