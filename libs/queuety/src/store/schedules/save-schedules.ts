import { groupBy } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { deleteRows, upsertRows } from '../../db/rows.js';
import { FOR_UPDATE, sql } from '../../db/sql.js';
import { sealSchedule } from '../encryption/sealed-schedules.js';
import { type ScheduleRow, SCHEDULES } from '../schema/entities.js';
import type { Store } from '../store.js';
import type { Transaction } from '../transaction.js';
import { readWorkers } from '../workers/roster.js';

export type ScheduleSpec = Pick<
  ScheduleRow,
  'name' | 'handler' | 'timing' | 'overlap' | 'payload' | 'fingerprint'
> &
  Partial<Pick<ScheduleRow, 'queue' | 'priority' | 'tags' | 'jobOptions'>>;

/** The first tick after `after`. `previous` is a tick before it, where there has been one. */
export type NextTick = (timing: string, after: number, previous?: number) => number;

type Declared = Pick<ScheduleRow, 'name' | 'handler' | 'fingerprint' | 'nextAt' | 'paused'>;

const SUPERSEDED_KEPT = 20;
const ABANDONED_MS = 30 * 86_400_000;

export function readSchedules(session: Session): Promise<ScheduleRow[]> {
  return session.findAll(SCHEDULES);
}

/** Returns the schedules that come from decorators, without reading those that were stored at run time. */
function readDeclared(session: Session): Promise<Declared[]> {
  return session.all(
    sql`SELECT name, handler, fingerprint, next_at, paused FROM ${SCHEDULES.by('code')} WHERE fingerprint > ''`,
  );
}

async function write(
  tx: Transaction,
  inClear: ScheduleSpec,
  nextTick: NextTick,
  mayReplace: (row: ScheduleRow) => boolean = () => true,
): Promise<boolean> {
  tx.vault.checkUnlocked();
  const spec = sealSchedule(tx.vault, inClear);
  const now = await tx.now();
  const nextAt = nextTick(spec.timing, now);
  upsertRows(tx.session, SCHEDULES, [{ ...spec, superseded: '[]', nextAt }], []);
  const [row] = await tx.session.all<ScheduleRow>(
    sql`SELECT * FROM ${SCHEDULES} WHERE name = ${spec.name} ${FOR_UPDATE}`,
  );
  if (!mayReplace(row!)) return false;
  const older = [...(JSON.parse(row!.superseded) as string[]), row!.fingerprint];
  upsertRows(tx.session, SCHEDULES, [
    {
      queue: null,
      priority: null,
      tags: null,
      ...spec,
      superseded: JSON.stringify(
        older.filter((each) => each && each !== spec.fingerprint).slice(-SUPERSEDED_KEPT),
      ),
      // Saving the same timing at every boot must not put the next tick off, and a missed tick is still owed.
      nextAt: row!.timing === spec.timing || row!.nextAt <= now ? row!.nextAt : nextAt,
    },
  ]);
  tx.afterCommit.shouldPoll = true;
  return true;
}

async function fingerprintsInUse(session: Session): Promise<Set<string>> {
  return new Set((await readWorkers(session)).flatMap(({ profile }) => profile.schedules));
}

/** Whether a worker's decorator has this name, and so would undo any change to it. */
export async function isDeclaredByWorker(session: Session, name: string): Promise<boolean> {
  const [row] = await session.all<Pick<ScheduleRow, 'fingerprint'>>(
    sql`SELECT fingerprint FROM ${SCHEDULES} WHERE name = ${name}`,
  );
  return row?.fingerprint != null && (await fingerprintsInUse(session)).has(row.fingerprint);
}

export async function saveSchedule(store: Store, spec: ScheduleSpec, nextTick: NextTick): Promise<void> {
  await store.transact((tx) => write(tx, spec, nextTick));
}

export function deleteSchedule(store: Store, name: string): Promise<void> {
  return store.transact(async (tx) => deleteRows(tx.session, SCHEDULES, [name]));
}

/**
 * Brings the table in line with one worker's decorators, without undoing those of other live workers. A
 * definition never seen before is the newer code, and wins. One that was replaced comes back (a rollback)
 * only when no worker declares its successor. Returns whether there is still a disagreement to look at later.
 */
export async function declareSchedules(
  store: Store,
  {
    declared,
    has,
    speaksFor,
  }: { declared: readonly ScheduleSpec[] } & Record<'has' | 'speaksFor', (handler: string) => boolean>,
  nextTick: NextTick,
): Promise<boolean> {
  const rows = await store.read(readDeclared);
  if (store.vault.isLocked) return false;
  const isStored = ({ name, fingerprint }: ScheduleSpec): boolean =>
    rows.some((row) => row.name === name && row.fingerprint === fingerprint);
  const differing = [...groupBy(declared, ({ handler }) => handler).values()]
    .filter((specs) => !specs.every(isStored))
    .toSorted(([a], [b]) => (a!.name < b!.name ? -1 : 1));
  const undeclared = rows.filter((row) => !declared.some(({ name }) => name === row.name));
  if (differing.length + undeclared.length === 0) return false;

  return store.transact(async (tx) => {
    const now = await tx.now();
    const inUse = await fingerprintsInUse(tx.session);
    const isOrphan = (row: Declared): boolean => !inUse.has(row.fingerprint!);
    for (const [first, ...others] of differing) {
      const { handler, fingerprint } = first!;
      // The first schedule's row decides for all of the handler's, and its lock orders the workers.
      if (
        !(await write(tx, first!, nextTick, (row) => isOrphan(row) || !row.superseded.includes(fingerprint!)))
      )
        continue;
      for (const spec of others) await write(tx, spec, nextTick);
      const replaced = (await readDeclared(tx.session)).filter(
        (row) => row.handler === handler && row.fingerprint !== fingerprint,
      );
      deleteRows(
        tx.session,
        SCHEDULES,
        replaced.map(({ name }) => name),
      );
    }
    // Without the handler or its class, this worker cannot tell a removed decorator from another service that is down.
    // That service may have a class with the same name, and must not find its paused schedule running when it is back.
    const isRemoved = ({ handler, paused, nextAt }: Declared): boolean =>
      has(handler) || (!paused && (speaksFor(handler) || nextAt < now - ABANDONED_MS));
    const removed = undeclared.filter((row) => isOrphan(row) && isRemoved(row));
    for (const { name, fingerprint } of removed) {
      tx.session.defer(sql`DELETE FROM ${SCHEDULES} WHERE name = ${name} AND fingerprint = ${fingerprint}`);
    }
    return differing.length > 0 || undeclared.some(isRemoved);
  });
}
