import { MikroORM } from '@mikro-orm/core';
import { MySqlDriver } from '@mikro-orm/mysql';
import { PostgreSqlDriver } from '@mikro-orm/postgresql';
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaPg } from '@prisma/adapter-pg';
import { getPrismaClient } from '@prisma/client/runtime/client';
import { drizzle as drizzleMysql } from 'drizzle-orm/mysql2';
import { drizzle as drizzlePg } from 'drizzle-orm/node-postgres';
import { drizzle as drizzlePostgresJs } from 'drizzle-orm/postgres-js';
import { CamelCasePlugin, Kysely, MysqlDialect, PostgresDialect, sql } from 'kysely';
import mysql from 'mysql2';
import pg from 'pg';
import postgres from 'postgres';
import { fromDrizzle, fromKysely, fromMikroOrm, fromMysql2, fromPg, fromPrisma } from 'queuety/transactions';
import { onTestFinished } from 'vitest';

interface Orm {
  /** The client that is in no transaction. */
  client: any;
  adapt(client): any;
  begin(work: (tx) => Promise<any>): Promise<any>;
  query(tx, text: string): unknown;
}
type Connect = (database: { url: string; type: string }) => Promise<Orm>;

function poolOf({ url, type }): any {
  // Options that change how rows arrive, and what counts as a placeholder.
  const shaping = { supportBigNumbers: true, bigNumberStrings: true, namedPlaceholders: true };
  const pool =
    type === 'postgres'
      ? new pg.Pool({ connectionString: url }).on('error', () => {})
      : mysql.createPool({ uri: url, ...shaping });
  onTestFinished(() => (pool instanceof pg.Pool ? pool : pool.promise()).end().catch(() => {}));
  return pool;
}

/** What `prisma generate` writes for a schema without models. Its command line would download an engine. */
export function prismaOf({ url, type }): any {
  const provider = type === 'postgres' ? 'postgresql' : 'mysql';
  const compiler = `@prisma/client/runtime/query_compiler_fast_bg.${provider}`;
  const PrismaClient = getPrismaClient({
    previewFeatures: [],
    clientVersion: '7',
    engineVersion: '',
    activeProvider: provider,
    inlineSchema: `datasource db {\n provider = "${provider}"\n}\n`,
    runtimeDataModel: { models: {}, enums: {}, types: {} },
    parameterizationSchema: { strings: [], graph: 'AAAA' },
    compilerWasm: {
      getRuntime: () => import(`${compiler}.mjs`),
      getQueryCompilerWasmModule: async () =>
        new WebAssembly.Module(Buffer.from((await import(`${compiler}.wasm-base64.mjs`)).wasm, 'base64')),
      importName: './query_compiler_fast_bg.js',
    },
  });
  const prisma = new PrismaClient({
    adapter: type === 'postgres' ? new PrismaPg({ connectionString: url }) : new PrismaMariaDb(url),
    transactionOptions: { maxWait: 60_000, timeout: 60_000 },
  });
  onTestFinished(() => prisma.$disconnect());
  return prisma;
}

const bare =
  (adapt: (connection) => unknown, unwrap = (connection) => connection): Connect =>
  async (database) => {
    const pool = poolOf(database);
    return {
      client: unwrap(pool.promise?.() ?? pool),
      adapt,
      query: (connection, text) => (connection.promise?.() ?? connection).query(text),
      async begin(work) {
        const connection = await (pool.connect?.() ?? pool.promise().getConnection());
        await connection.query('BEGIN');
        try {
          const result = await work(unwrap(connection));
          await connection.query('COMMIT');
          return result;
        } catch (error) {
          await connection.query('ROLLBACK').catch(() => {});
          throw error;
        } finally {
          connection.release();
        }
      },
    };
  };

const withDrizzle = (db): Orm => ({
  client: db,
  adapt: fromDrizzle,
  begin: (work) => db.transaction(work),
  query: (tx, text) => tx.execute(text),
});

const ORMS: Record<string, Connect> = {
  async Prisma(database) {
    const prisma = prismaOf(database);
    return {
      client: prisma,
      adapt: fromPrisma,
      begin: (work) => prisma.$transaction(work),
      query: (tx, text) => tx.$executeRawUnsafe(text),
    };
  },
  async Drizzle(database) {
    const client = poolOf(database);
    return withDrizzle(database.type === 'postgres' ? drizzlePg({ client }) : drizzleMysql({ client }));
  },
  async Kysely(database) {
    const Dialect = database.type === 'postgres' ? PostgresDialect : MysqlDialect;
    const db = new Kysely({
      dialect: new Dialect({ pool: poolOf(database) }),
      plugins: [new CamelCasePlugin()],
    });
    return {
      client: db,
      adapt: fromKysely,
      begin: (work) => db.transaction().execute(work),
      query: (trx, text) => sql.raw(text).execute(trx),
    };
  },
  async MikroORM({ url, type }) {
    const orm = await MikroORM.init<any>({
      driver: type === 'postgres' ? PostgreSqlDriver : MySqlDriver,
      clientUrl: url,
      discovery: { warnWhenNoEntities: false },
      ensureDatabase: false,
    });
    onTestFinished(() => orm.close());
    return {
      client: orm.em.fork(),
      adapt: fromMikroOrm,
      begin: (work) => orm.em.fork().transactional(work),
      query: (em, text) => em.execute(text),
    };
  },
};

const POSTGRES_ORMS: Record<string, Connect> = {
  pg: bare(fromPg),
  async 'Drizzle with postgres.js'({ url }) {
    // The transform renames the columns of every row.
    const client = postgres(url, { transform: postgres.pascal, prepare: false, onnotice() {} });
    onTestFinished(() => client.end());
    return withDrizzle(drizzlePostgresJs({ client }));
  },
};

const MYSQL_ORMS: Record<string, Connect> = {
  'mysql2 with promises': bare(fromMysql2),
  'mysql2 with callbacks': bare(fromMysql2, (given) => given.connection ?? given.pool),
};

/** Adds `plain`, and `transact`, which gives `work` a way to make an adapter and a way to run the app's own SQL. */
export const opening = (connect: Connect) => async (database) => {
  const { client, adapt, begin, query } = await connect(database);
  return {
    client,
    adapt,
    begin,
    plain: () => adapt(client),
    transact: (work: (adapt: () => any, query: (text: string) => Promise<unknown>) => unknown) =>
      begin(async (tx) =>
        work(
          () => adapt(tx),
          async (text) => query(tx, text),
        ),
      ),
  };
};

export const ormsFor = (engine: string) =>
  Object.entries({ ...ORMS, ...(engine === 'postgres' ? POSTGRES_ORMS : MYSQL_ORMS) }).map(
    ([name, connect]) => [name, opening(connect)] as const,
  );
