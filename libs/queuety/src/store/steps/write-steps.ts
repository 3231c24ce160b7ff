import { ascending, distinct, groupBy, indexBy } from '../../core/collections.js';
import type { Session } from '../../db/driver.js';
import { selectEach, upsertRows } from '../../db/rows.js';
import { FOR_UPDATE, idIn, NOTHING, type Sql, sql } from '../../db/sql.js';
import { type Fence, isStill } from '../jobs/fetched-job.js';
import { JOBS, type StepRow, STEPS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import type { Transaction } from '../transaction.js';
import { spawn } from './children.js';
import { wait } from './events.js';
import { withWholeOutcomes } from './read-steps.js';
import { type Finish, finished, newStep, type StepWrite } from './step-writes.js';

/** Returns each step as it now stands, or nothing for one whose job is no longer its writer's. */
export async function writeSteps(
  tx: Transaction,
  writes: readonly StepWrite[],
): Promise<(StepRow | undefined)[]> {
  const { session } = tx;
  const [isHeld, now] = await Promise.all([lockClaimsOf(session, writes), tx.now()]);
  const held = writes.filter(isHeld);
  const rows = new Map<StepWrite, StepRow>();

  // Most writes are these, and they need no look at what is stored.
  const isResult = (write: StepWrite): write is Finish =>
    write.action === 'finish' && write.status === 'completed';
  for (const write of held.filter(isResult)) rows.set(write, rowOf(write, now));
  upsertRows(session, STEPS, [...rows.values()]);

  const others = groupBy(
    held.filter((write) => !isResult(write)),
    ({ job }) => job.id,
  );
  await Promise.all(
    [...others].map(async ([jobId, own]) => {
      const stored = await readNamed(
        session,
        jobId,
        own.map(({ name }) => name),
      );
      // In turn, so that two waits do not take the same event.
      for (const write of own) rows.set(write, await apply(tx, write, stored.get(write.name), now));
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
    tx.session.defer(sql`
      UPDATE ${STEPS.by()} SET status = ${write.status}, outcome = ${write.outcome}
      WHERE ${keyOf(write)} AND status <> 'completed'`);
    return stored!;
  }
  if (stored && stored.outcome !== null) return stored;
  if (write.action === 'finish') return finishUnlessFinished(tx.session, write, now);
  return write.action === 'wait' ? wait(tx, write, stored, now) : spawn(tx, write, stored, now);
}

/** The same as `readClaims`, and the jobs cannot be ended or deleted until the commit. */
export const lockClaimsOf: typeof readClaims = (session, writes) => readClaims(session, writes, FOR_UPDATE);

/** Returns a function that says whether a write's job is still under its claim. */
export async function readClaims(
  session: Session,
  writes: readonly Pick<StepWrite, 'job'>[],
  lock = NOTHING,
): Promise<(write: Pick<StepWrite, 'job'>) => boolean> {
  const rows = await selectEach<Fence & { id: number }, number>(
    session,
    ascending(distinct(writes.map(({ job }) => job.id))),
    (slice) => sql`
      SELECT id, worker_id, claim FROM ${JOBS.by()} WHERE ${idIn(slice)} AND ${isStill(State.Processing)} ORDER BY id ${lock}`,
  );
  const claims = indexBy(rows, ({ id }) => id);
  return ({ job }) =>
    claims.get(job.id)?.workerId === job.workerId && claims.get(job.id)!.claim === job.claim;
}

/**
 * For a step that may be recorded in an app's transaction, which does not lock the job. Of two runs that finish it, the
 * step's key lets the first win and makes the second wait. Returns the row if this one has won.
 */
export async function finishOnce(session: Session, write: Finish, now: number): Promise<StepRow | undefined> {
  const row = rowOf(write, now);
  upsertRows(session, STEPS, [{ ...row, outcome: null }], []);
  const { changed } = await session.run(sql`
    UPDATE ${STEPS.by()}
    SET status = ${row.status}, outcome = ${row.outcome}, finish_order = ${row.finishOrder}, worker_id = ${row.workerId},
      claim = ${row.claim}, started_at = ${row.startedAt}, finished_at = ${now}
    WHERE ${keyOf(write)} AND outcome IS NULL`);
  return changed > 0 ? row : undefined;
}

async function finishUnlessFinished(session: Session, write: Finish, now: number): Promise<StepRow> {
  return (
    (await finishOnce(session, write, now)) ??
    (await readNamed(session, write.job.id, [write.name])).get(write.name)!
  );
}

const rowOf = (write: Finish, now: number): StepRow =>
  finished(newStep(write, now - Math.round(write.runMs)), write, write, now);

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
