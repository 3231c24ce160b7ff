import type { Session } from '../../db/driver.js';
import { upsertRows } from '../../db/rows.js';
import { NOW, sql } from '../../db/sql.js';
import { type MetricRow, METRICS } from '../schema/entities.js';
import type { Store } from '../store.js';

export const MINUTE_MS = 60_000;
export const METRICS_KEPT_MS = 7 * 86_400_000;

/** Each row holds its source's totals so far, so writing one twice does no harm. */
export function writeMetricRows(store: Store, rows: readonly MetricRow[]): Promise<void> {
  return store.transact(async (tx) => upsertRows(tx.session, METRICS, rows));
}

/** The minutes that overlap the window, in slices of an hour so that a long window takes little memory. */
export async function* readMetricRows(store: Store, windowMs: number): AsyncGenerator<MetricRow[]> {
  const now = await store.now();
  const slice = (session: Session, from: number): Promise<MetricRow[]> =>
    session.all(
      sql`SELECT * FROM ${METRICS} WHERE minute_at > ${from} AND minute_at <= ${from + 60 * MINUTE_MS}`,
    );
  for (let from = now - Math.min(windowMs, METRICS_KEPT_MS) - MINUTE_MS; from < now; from += 60 * MINUTE_MS) {
    yield await store.read((session) => slice(session, from));
  }
}

export async function* sweepMetricRows(store: Store): AsyncGenerator<void> {
  for (;;) {
    const [oldest] = await store.read((session) =>
      session.all<Pick<MetricRow, 'minuteAt'>>(
        sql`SELECT minute_at FROM ${METRICS} WHERE minute_at < ${NOW} - ${METRICS_KEPT_MS} ORDER BY minute_at LIMIT 1`,
      ),
    );
    if (!oldest) return;
    yield await store.transact(async ({ session }) =>
      session.defer(sql`DELETE FROM ${METRICS} WHERE minute_at = ${oldest.minuteAt}`),
    );
  }
}
