import { UNLIMITED } from '../../core/demand.js';
import { digest } from '../../core/digest.js';
import type { Session } from '../driver.js';
import { LIMITS, WAIT_LISTS } from '../schema/entities.js';
import { raw, sql } from '../sql.js';
import type { Store } from '../store.js';
import { changeControls, writeControl } from './controls.js';
import { wakeLimits } from './wake-limits.js';

/** `codedMax` is kept with it, since a limit that only its jobs declare shows nothing but the new number afterwards. */
export function setOverride(
  store: Store,
  target: string,
  max: number | null,
  codedMax: number,
): Promise<void> {
  return changeControls(store, (tx) => {
    const { session } = tx;
    writeControl(tx, 'override', digest(target), max === null ? null : { target, ceiling: max, codedMax });
    wakeLimits(tx, raw('1 = 1'));
    session.defer(sql`UPDATE ${LIMITS} SET ceiling = ${max ?? codedMax} WHERE target = ${target}`);
    // The next claim finds out what stops these lists now, and stores that.
    session.defer(sql`
      UPDATE ${WAIT_LISTS} SET ceiling = ${UNLIMITED} WHERE limit_key IN (SELECT digest FROM ${LIMITS} WHERE target = ${target})`);
  });
}

/** The limits that jobs use or wait at now, by target. */
export function readLimitsInUse(session: Session): Promise<{ target: string; ceiling: number }[]> {
  return session.all(
    sql`SELECT target, MAX(ceiling) AS ceiling FROM ${LIMITS} WHERE target IS NOT NULL GROUP BY target`,
  );
}
