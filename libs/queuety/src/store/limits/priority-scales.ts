import { ascending } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { upsertRows } from '../../db/rows.js';
import { FOR_UPDATE, NOTHING, sql } from '../../db/sql.js';
import { CONTROLS, type ControlsRow } from '../schema/entities.js';
import { RANKS } from '../schema/job-state.js';
import { parseStored } from '../schema/stored-json.js';
import type { Store } from '../store.js';
import { writeControl } from './controls.js';

// A queue's scale is a row in `controls` whose target is a JSON list. Workers do not use it, so no revision is raised.

async function readScale(session: Session, queue: string, lock = NOTHING): Promise<number[]> {
  const [row] = await session.all<Pick<ControlsRow, 'target'>>(
    sql`SELECT target FROM ${CONTROLS} WHERE kind = 'scale' AND name = ${queue} ${lock}`,
  );
  const stored = parseStored(row?.target ?? null);
  return Array.isArray(stored) ? stored.filter(Number.isInteger) : [];
}

const takes = (scale: readonly number[], number: number): boolean =>
  scale.length < RANKS.length && !scale.includes(number);

/** Returns the queue's numbers in ascending order, after adding `number` if it is new and there is room. */
export async function extendScale(store: Store, queue: string, number?: number): Promise<number[]> {
  const seen = await store.read((session) => readScale(session, queue));
  if (number === undefined || !takes(seen, number)) return seen;
  return store.transact(async (tx) => {
    // A missing row cannot be locked.
    upsertRows(tx.session, CONTROLS, [{ kind: 'scale', name: queue }], []);
    const scale = await readScale(tx.session, queue, FOR_UPDATE);
    if (!takes(scale, number)) return scale;
    const extended = ascending([...scale, number]);
    writeControl(tx, 'scale', queue, { target: JSON.stringify(extended) });
    return extended;
  });
}
