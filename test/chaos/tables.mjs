// How things ended, from Queuety's tables. The checks hold it against the trace.
import { groupBy } from './history.mjs';

const STATES = 'linking scheduled blocked held ready processing completed buried cancelled'.split(' ');
const UNDO_STATUSES = [null, null, 'pending', 'done', 'failed'];
const numberOf = (state) => STATES.indexOf(state);

/** None of these may be there when the work is done. Blocked jobs are judged one by one. */
const LEFTOVERS = {
  'unfinished jobs': `queuety_jobs WHERE state < ${numberOf('completed')} AND state <> ${numberOf('blocked')}`,
  'processing jobs': `queuety_jobs WHERE state = ${numberOf('processing')}`,
  'limits with permits in use': 'queuety_limits WHERE used <> 0',
  'limits with wait lists': 'queuety_limits WHERE has_wait_lists <> 0',
  'wait lists': 'queuety_wait_lists',
  'order keys': 'queuety_orders',
  arrivals: 'queuety_arrivals',
  revocations: 'queuety_revocations',
  'hooks and undos': 'queuety_hooks',
  'held unique keys': `queuety_keys JOIN queuety_jobs ON id = job_id WHERE state < ${numberOf('completed')}`,
};

/** The app's own table, in which transactional steps write. */
export async function createLedger(database, engine) {
  if (database.isServer) await database.query('CREATE TABLE ledger (tag varchar(50), value varchar(50))');
  if (engine === 'postgres') await database.query('GRANT ALL ON ledger TO PUBLIC');
}

/** One statement, so that work which moves from one table to another is not missed in both. */
export async function readLeftovers(database) {
  const counts = Object.values(LEFTOVERS).map((from, at) => `(SELECT COUNT(*) FROM ${from}) AS count${at}`);
  const [row] = await database.query(`SELECT ${counts.join(', ')}`);
  return Object.keys(LEFTOVERS).flatMap((what, at) =>
    row[`count${at}`] > 0 ? `${row[`count${at}`]} ${what}` : [],
  );
}

export async function countReady(database) {
  const [{ jobs }] = await database.query(
    `SELECT COUNT(*) AS jobs FROM queuety_jobs WHERE state = ${numberOf('ready')}`,
  );
  return jobs;
}

/** Gives nothing while the database is away. */
export function readHeartbeats(database) {
  return database.query('SELECT pid, heartbeat_at AS at FROM queuety_workers').catch(() => undefined);
}

/** Returns the streams by job id, in the form in which a reader gets them. */
async function readChunks(server, condition = '1 = 1') {
  const rows = await server.query(`
    SELECT job_id AS id, last_seq AS seq, attempt, items FROM queuety_chunks WHERE ${condition} ORDER BY job_id, last_seq`);
  const streams = new Map(rows.map(({ id }) => [id, []]));
  for (const { id, seq, attempt, items } of rows) {
    const texts = items.split('\n');
    for (const [at, text] of texts.entries())
      streams.get(id).push({ seq: seq - texts.length + 1 + at, attempt, data: JSON.parse(text) });
  }
  return streams;
}

/** Returns how far each job, its undo and its stream have come on one server, by id, but for jobs that ended before `since`. */
export async function readClaims(server, since) {
  const isRecent = `state < ${numberOf('completed')} OR finished_at >= ${since}`;
  const ofRecentJobs = `job_id IN (SELECT id FROM queuety_jobs WHERE ${isRecent})`;
  const jobs = await server.query(`
    SELECT id, handler, state, attempts, worker_id AS workerId, claim, available_at AS availableAt, payload
    FROM queuety_jobs WHERE ${isRecent}`);
  const chunks = await readChunks(server, ofRecentJobs);
  const undoneSteps = await server
    .query(
      `SELECT job_id AS id, name FROM queuety_steps WHERE undo_state = ${UNDO_STATUSES.indexOf('done')} AND ${ofRecentJobs}`,
    )
    .then((rows) => groupBy(rows, ({ id }) => id));
  return new Map(
    jobs.map((job) => [
      job.id,
      {
        ...job,
        state: STATES[job.state],
        payload: JSON.parse(job.payload) ?? {},
        chunks: chunks.get(job.id) ?? [],
        undoneSteps: (undoneSteps.get(job.id) ?? []).map(({ name }) => name),
      },
    ]),
  );
}

export async function readTables(database) {
  const jobs = await database.query(`
    SELECT id, handler, state, attempts, max_attempts AS maxAttempts, job_group_id AS runId, created_at AS createdAt,
      payload, result, errors, undo_state AS undoState
    FROM queuety_jobs ORDER BY id`);
  return {
    leftovers: await readLeftovers(database),
    totals: await database
      .query(
        `
      SELECT state, SUM(jobs) AS jobs
      FROM (SELECT state, jobs FROM queuety_totals UNION ALL SELECT state, jobs FROM queuety_total_changes) AS parts
      GROUP BY state`,
      )
      .then((rows) => new Map(rows.map((row) => [STATES[row.state], Number(row.jobs)]))),
    steps: await database
      .query(
        `
      SELECT job_id AS id, name, kind, due_at AS due, outcome, finish_order AS finishOrder, undo_state AS undoState
      FROM queuety_steps`,
      )
      .then((rows) => rows.map((step) => ({ ...step, undo: UNDO_STATUSES[step.undoState] }))),
    chunks: await readChunks(database),
    events: await database.query('SELECT payload FROM queuety_events'),
    ledger: database.isServer ? await database.query('SELECT tag, value FROM ledger') : undefined,
    batches: await database.query("SELECT * FROM queuety_job_groups WHERE kind = 'batch'"),
    jobs: jobs.map((job) => ({
      ...job,
      state: STATES[job.state],
      payload: JSON.parse(job.payload) ?? {},
      undo: UNDO_STATUSES[job.undoState],
      result: JSON.parse(job.result),
      errors: JSON.parse(job.errors) ?? [],
    })),
  };
}
