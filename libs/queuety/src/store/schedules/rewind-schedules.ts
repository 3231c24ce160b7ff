import { setImmediate } from 'node:timers/promises';
import { sql } from '../../db/sql.js';
import { type ScheduleRow, SCHEDULES } from '../schema/entities.js';
import type { Store } from '../store.js';

/** Returns a function that returns the tick that a schedule should wait for at `now`, given the stored one. */
export type CorrectTicks = (now: number) => (timing: string, storedTick: number) => number;

type Tick = Pick<ScheduleRow, 'name' | 'timing' | 'nextAt'>;

const CHUNK = 1000;

/** Brings forward the ticks that were worked out before the clock went back. It reads every schedule once. */
export async function rewindSchedules(store: Store, correctTicksAt: CorrectTicks): Promise<void> {
  for (let after = ''; ; await setImmediate()) {
    const rows = await store.read((session) =>
      session.all<Tick>(sql`
        SELECT name, timing, next_at FROM ${SCHEDULES.by()} WHERE name > ${after} ORDER BY name LIMIT ${CHUNK}`),
    );
    if (rows.length === 0) return;
    // The clock is read after the rows, or a tick that another worker has just fired would seem to lie ahead.
    const correct = correctTicksAt(await store.now());
    const moves = rows
      .map((row) => ({ ...row, tick: correct(row.timing, row.nextAt) }))
      .filter(({ tick, nextAt }) => tick !== nextAt);
    if (moves.length > 0) {
      await store.transact(async ({ session }) => {
        // Another worker may have moved the schedule, and fired it, since it was read.
        for (const { name, timing, nextAt, tick } of moves) {
          session.defer(sql`
            UPDATE ${SCHEDULES.by()} SET next_at = ${tick}
            WHERE name = ${name} AND next_at = ${nextAt} AND timing = ${timing}`);
        }
      });
    }
    if (rows.length < CHUNK) return;
    after = rows.at(-1)!.name;
  }
}
