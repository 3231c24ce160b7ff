import { distinct, groupBy, indexBy } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { type Sql, sql } from '../../db/sql.js';
import { saveSteps, sealOutcome, sealStep } from '../encryption/sealed-steps.js';
import { vaultOf } from '../encryption/vault-of.js';
import { type StepRow, STEPS } from '../schema/entities.js';
import { UndoState } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';
import { armJobs, readUndoHooks } from '../undo/owed-undos.js';
import { spawn } from './children.js';
import { wait } from './events.js';
import { withWholeOutcomes } from './read-steps.js';
import { lockFences } from './run-fences.js';
import { type Defer, type Finish, finished, newStep, type Start, type StepWrite } from './step-writes.js';

const isResult = (write: StepWrite): write is Finish =>
  write.action === 'finish' && write.status === 'completed';
const isFirstStart = (write: StepWrite): write is Start => write.action === 'start' && write.isNew;
const isEnd = ({ action }: StepWrite): boolean => action === 'finish' || action === 'defer';

/**
 * A step that was running when its job was cancelled finishes all the same, so that it can be undone. The job is no
 * longer the run's then, and the step's own row is the fence.
 */
const isRunningIn = (stored: StepRow | undefined, { job }: StepWrite): boolean =>
  stored?.status === 'running' && stored.workerId === job.workerId && stored.claim === job.claim;

/**
 * Leaves out the writes of jobs whose undo has been asked for, because the undo may be running those steps again.
 * Example: a worker is lost while it charges, and wakes with an error. If that error were stored, the charge that the undo
 * is repeating would count as having had no effect.
 */
async function withoutHandedOver(session: Session, late: readonly StepWrite[]): Promise<Set<StepWrite>> {
  const hooks = await readUndoHooks(session, distinct(late.map(({ job }) => job.id)));
  const handedOver = new Set(hooks.map(({ jobId }) => jobId));
  return new Set(late.filter(({ job }) => !handedOver.has(job.id)));
}

/** Returns each step as it now stands, or nothing for a write whose run has lost its job. */
export async function writeSteps(
  tx: Transaction,
  writes: readonly StepWrite[],
): Promise<(StepRow | undefined)[]> {
  const { session } = tx;
  const [{ isHeld, awaitsUndo, isUnarmed }, now] = await Promise.all([lockFences(session, writes), tx.now()]);
  const held = writes.filter(isHeld);
  const rows = new Map<StepWrite, StepRow>();
  const noted = (write: StepWrite, row: StepRow): StepRow => (rows.set(write, row), row);

  // Most writes are first starts and results, which can be saved without reading the stored row.
  saveSteps(
    session,
    held.filter(isFirstStart).map((write) => noted(write, runningRow(write, now))),
    [],
  );
  saveSteps(
    session,
    held.filter(isResult).map((write) => noted(write, finishedRow(write, now))),
  );
  armJobs(
    tx,
    held.flatMap((write) =>
      'undoState' in write && write.undoState === UndoState.Armed && isUnarmed(write) ? write.job : [],
    ),
  );

  const late = await withoutHandedOver(
    session,
    writes.filter((write) => !isHeld(write) && isEnd(write) && awaitsUndo(write)),
  );
  const others = groupBy(
    writes.filter((write) => !rows.has(write) && (isHeld(write) || late.has(write))),
    ({ job }) => job.id,
  );
  await Promise.all(
    [...others].map(async ([jobId, own]) => {
      const stored = await readNamed(
        session,
        jobId,
        own.map(({ name }) => name),
      );
      // One at a time, so that two waits do not take the same event.
      for (const write of own) {
        const row = stored.get(write.name);
        if (isHeld(write) || isRunningIn(row, write)) noted(write, await apply(tx, write, row, now));
      }
    }),
  );
  return writes.map((write) => rows.get(write));
}

async function apply(
  tx: Transaction,
  write: StepWrite,
  stored: StepRow | undefined,
  now: number,
): Promise<StepRow> {
  if (write.action === 'revise') {
    const outcome = sealOutcome(tx.vault, { jobId: write.job.id, name: write.name }, write.outcome);
    tx.session.defer(sql`
      UPDATE ${STEPS.by()} SET status = ${write.status}, outcome = ${outcome}
      WHERE ${keyOf(write)} AND status <> 'completed'`);
    return stored!;
  }
  if (stored && stored.outcome !== null) return stored;
  switch (write.action) {
    case 'start':
      if (stored?.status === 'waiting' && stored.dueAt! > now) return stored;
      return saveUnlessFinished(tx.session, runningRow(write, now));
    case 'defer':
      return saveUnlessFinished(tx.session, deferredRow(write, stored?.startedAt ?? now, now));
    case 'finish':
      return saveUnlessFinished(tx.session, finishedRow(write, now));
    case 'wait':
      return wait(tx, write, stored, now);
    case 'spawn':
      return spawn(tx, write, stored, now);
  }
}

/**
 * For a step that may be recorded in an app's transaction, which does not lock the job. Of two runs that finish it, the
 * step's key lets the first win and makes the second wait. Returns whether this row was saved.
 */
export async function saveOnce(session: Session, inClear: StepRow): Promise<boolean> {
  saveSteps(session, [{ ...inClear, outcome: null }], []);
  const row = sealStep(vaultOf(session), inClear);
  const { changed } = await session.run(sql`
    UPDATE ${STEPS.by()}
    SET status = ${row.status}, outcome = ${row.outcome}, finish_order = ${row.finishOrder}, worker_id = ${row.workerId},
      claim = ${row.claim}, started_at = ${row.startedAt}, finished_at = ${row.finishedAt}, due_at = ${row.dueAt},
      attempts = ${row.attempts}, undo_state = ${row.undoState}, error = ${row.error}
    WHERE job_id = ${row.jobId} AND name = ${row.name} AND outcome IS NULL`);
  return changed > 0;
}

async function saveUnlessFinished(session: Session, row: StepRow): Promise<StepRow> {
  return (await saveOnce(session, row))
    ? row
    : (await readNamed(session, row.jobId, [row.name])).get(row.name)!;
}

function runningRow(write: Start | Finish, now: number): StepRow {
  const { job, attempts, undoState, error, runMs } = write;
  const { workerId, claim } = job;
  return {
    ...newStep(write, now - Math.round(runMs)),
    status: 'running',
    workerId,
    claim,
    attempts,
    undoState,
    error,
  };
}

export const finishedRow = (write: Finish, now: number): StepRow =>
  finished(runningRow(write, now), write, write, now);

function deferredRow(write: Defer, startedAt: number, now: number): StepRow {
  const { attempts, undoState, error, delayMs } = write;
  return { ...newStep(write, startedAt), attempts, undoState, error, dueAt: now + delayMs };
}

const keyOf = ({ job, name }: StepWrite): Sql => sql`job_id = ${job.id} AND name = ${name}`;

async function readNamed(
  session: Session,
  jobId: number,
  names: readonly string[],
): Promise<Map<string, StepRow>> {
  const rows = await selectEach<StepRow>(
    session,
    names,
    (slice) => sql`SELECT * FROM ${STEPS.by()} WHERE job_id = ${jobId} AND name IN (${slice})`,
  );
  return indexBy(await withWholeOutcomes(session, rows), ({ name }) => name);
}
