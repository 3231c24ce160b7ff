export type { TransactionAdapter } from './common/transaction-adapter.js';
export { fromMysql2, fromPg } from './clients/connections.js';
export { fromDrizzle } from './clients/drizzle.js';
export { fromKysely } from './clients/kysely.js';
export { fromMikroOrm } from './clients/mikro-orm.js';
export { fromPrisma } from './clients/prisma.js';
