import { indexBy } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { upsertRows } from '../../db/rows.js';
import { type HandlerRow, HANDLERS } from '../schema/entities.js';
import type { Store } from '../store.js';

export const DEFAULT_QUEUE = 'default';

export async function readPublishedHandlers(session: Session): Promise<Map<string, HandlerRow>> {
  return indexBy(await session.findAll(HANDLERS), ({ name }) => name);
}

export async function publishHandlers(store: Store, handlers: readonly HandlerRow[]): Promise<void> {
  const known = await store.read(readPublishedHandlers);
  const describe = (row?: HandlerRow): string =>
    JSON.stringify(
      row && [
        row.queue,
        row.maxAttempts,
        row.rate,
        row.retentionMs,
        row.maxPayloadBytes,
        row.isJobClass,
        row.isFair,
        row.isOrdered,
        row.isTagged,
        row.isBulk,
        row.expiry,
        row.limits,
      ],
    );
  const changed = handlers.filter((handler) => describe(handler) !== describe(known.get(handler.name)));
  if (changed.length === 0) return;
  const sorted = changed.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  await store.transact(async (tx) => upsertRows(tx.session, HANDLERS, sorted));
}
