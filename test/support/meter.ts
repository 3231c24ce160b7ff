import { Connection } from 'mysql2';
import pg from 'pg';
import { onTestFinished, vi } from 'vitest';
import { SqliteSession } from '../../libs/queuety/src/db/sqlite/sqlite-session.js';
import type { TestDatabase } from './engines.js';

const POSTGRES_READS = `
  SELECT (SELECT SUM(seq_tup_read) FROM pg_stat_user_tables) + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes) AS count`;

/**
 * Returns a function that returns what some work cost: the SQL that this process sent and the rows that a server read
 * for it. The sessions behind a pooler cannot be asked, so there no rows are counted.
 */
export function meter(database: TestDatabase) {
  let sqlBytes = 0;
  const connections = new Set<any>();
  const watch = (prototype, method: string, sqlOf: (first, result) => string | undefined) => {
    const original = prototype[method];
    const spy = vi.spyOn(prototype, method).mockImplementation(function (this: any, ...args: any[]) {
      const result = original.apply(this, args);
      const text = sqlOf(args[0], result);
      if (text?.includes('queuety_')) connections.add(this);
      sqlBytes += text?.length ?? 0;
      return result;
    });
    onTestFinished(() => spy.mockRestore());
  };
  // The methods of SQLite's native addon cannot be replaced, so this watches the session that writes each statement.
  if (database.engine === 'sqlite') watch(SqliteSession.prototype, 'spell', (_statement, [text]) => text);
  // A pool's connections share only the base class with this one.
  if (database.type === 'mysql')
    watch(Object.getPrototypeOf(Connection.prototype), 'addCommand', ({ sql }) =>
      sql?.includes('`queuety_') ? sql : undefined,
    );
  if (database.type === 'postgres')
    watch(pg.Client.prototype, 'query', ({ statements }) => statements?.map(({ text }) => text).join());

  async function readsBySource() {
    const counts = new Map<unknown, number>();
    if (database.engine === 'sqlite' || database.isPooled) return counts;
    // The pool closes a connection that has long been idle.
    for (const connection of [...connections].filter((each) => !each._closing && !each._ending)) {
      if (database.type === 'postgres') await connection.query('SELECT pg_stat_force_next_flush()');
      else {
        const [rows] = await connection.promise().query("SHOW SESSION STATUS LIKE 'Handler_read%'");
        counts.set(
          connection,
          rows.reduce((sum, { Value }) => sum + Number(Value), 0),
        );
      }
    }
    if (database.type === 'postgres') counts.set(database, (await database.query(POSTGRES_READS))[0].count);
    return counts;
  }

  return async (work: () => Promise<unknown>) => {
    // The dead rows of earlier tests would be counted too, and autovacuum would change the plans at a time of its own.
    if (database.type === 'postgres') await database.query('VACUUM ANALYZE');
    const [before, bytesBefore, began] = [await readsBySource(), sqlBytes, performance.now()];
    await work();
    const cost = { sqlBytes: sqlBytes - bytesBefore, ms: Math.round(performance.now() - began) };
    const after = [...(await readsBySource())];
    return {
      ...cost,
      rowsRead: after.reduce((sum, [source, count]) => sum + count - (before.get(source) ?? 0), 0),
    };
  };
}

export function rowMeter(database: TestDatabase) {
  const measure = meter(database);
  return async (work: () => Promise<unknown>) => (await measure(work)).rowsRead;
}
