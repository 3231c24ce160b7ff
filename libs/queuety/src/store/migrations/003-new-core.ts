import type { Dialect } from '../../db/driver.js';
import { APP_TERMS } from './003-app-terms.js';
import { addAudit } from './003-audit.js';
import { addBulkCalls } from './003-bulk.js';
import { addScheduleOptions } from './003-schedule-options.js';
import { WORKFLOWS } from './003-workflows.js';
import { SchemaChanges } from './schema-changes.js';

type Step = (change: SchemaChanges) => string[];

// The steps run in this order, and each sees the names that the steps before it have left. On MySQL a crash may repeat
// the one statement that it interrupted, so running a statement twice in a row must do no harm.
//
// A step may add, rename or drop a column of the jobs table, and update the jobs that have not ended. It must not
// rewrite the whole table, which may have millions of rows.
const STEPS: Step[] = [
  renameJobColumns,
  renameOtherTables,
  renameStoredPermits,
  moveReservations,
  keepLimitsBetweenRuns,
  recordMissingSuccessors,
  replayDebouncedWorkflows,
  changeWorkerColumns,
  mergeControls,
  narrowWakeUps,
  addIncomingJobs,
  shareWatching,
  indexJobsByHandler,
  addTotals,
  ...APP_TERMS,
  addBulkCalls,
  addAudit,
  ...WORKFLOWS,
  addSeals,
  addScheduleOptions,
  dropVersionsTable,
];

export function newCore(dialect: Dialect, prefix: string): string[] {
  const change = new SchemaChanges(dialect, prefix);
  return STEPS.flatMap((step) => step(change));
}

/** Comes first, because every dispatch and claim of an earlier release names `tier`, and so fails from here on. */
function renameJobColumns(change: SchemaChanges): string[] {
  return change.renameColumns('jobs', { tier: 'priority_rank', run_id: 'job_group_id' });
}

function renameOtherTables(change: SchemaChanges): string[] {
  return [
    ...change.renameColumns('arrivals', { tier: 'priority_rank' }),
    ...change.renameColumns('steps', { run_id: 'job_group_id' }),
    ...change.renameColumns('results', { run_id: 'job_group_id' }),
    ...change.renameColumns('reservations', { gate: 'limit_key' }),
    ...change.renameColumns('gates', { has_lines: 'has_wait_lists' }),
    ...change.renameColumns('lines', { gate: 'limit_key', head_tier: 'head_rank' }),
    change.dropIndex('lines', 'gate'),
    change.dropIndex('lines', 'kept'),
    ...change.renameTable('runs', 'job_groups', { kind: 'kind, id', end: 'finished_at, id' }),
    ...change.renameTable('gates', 'limits', { wake: 'wake_at', idle: 'idle_at' }),
    ...change.renameTable('lines', 'wait_lists', { turn: 'limit_key, head_rank, turn, head_id' }),
  ];
}

/** A quote within a JSON string is escaped, so only the field's name can match. */
function renameStoredPermits({ table }: SchemaChanges): string[] {
  const rename = `SET permits = REPLACE(permits, '{"gate":', '{"limitKey":') WHERE permits IS NOT NULL`;
  return [`UPDATE ${table('jobs')} ${rename} AND state <= 5`, `UPDATE ${table('revocations')} ${rename}`];
}

/** Schema version 1 kept a wait list's only reservation on the list's own row. */
function moveReservations(change: SchemaChanges): string[] {
  const [reservations, lists] = [change.table('reservations'), change.table('wait_lists')];
  return [
    `INSERT INTO ${reservations} (limit_key, wait_list, head_id, units) ` +
      `SELECT kept_gate, digest, head_id, kept_units FROM ${lists} WHERE kept_gate IS NOT NULL ` +
      `AND digest NOT IN (SELECT wait_list FROM ${reservations})`,
    ...change.dropColumns('wait_lists', ['kept_gate', 'kept_units']),
  ];
}

/** Lets a job keep a limit between its runs, and gives the budgets that are never refilled a kind of their own. */
function keepLimitsBetweenRuns(change: SchemaChanges): string[] {
  return [
    change.addColumn('limits', 'holder_id', 'bigint', 'NOT NULL DEFAULT 0'),
    `UPDATE ${change.table('limits')} SET kind = 'spending' WHERE digest LIKE 'run:%' OR digest LIKE 'job:%'`,
  ];
}

/**
 * Release 0.1.0 did not record which job has replaced a debounced job that had started. The sign is that the older job
 * no longer has its key. A successor that has been purged since is recorded as job -1, and what waited for it is due.
 */
function recordMissingSuccessors({ table }: SchemaChanges): string[] {
  const [jobs, replacements] = [table('jobs'), table('replacements')];
  const latest = `SELECT MAX(later.id) FROM ${jobs} AS later WHERE later.id > job.id AND later.unique_key = job.unique_key`;
  return [
    `INSERT INTO ${replacements} (job_id, successor_id) SELECT job.id, COALESCE((${latest}), -1) FROM ${jobs} AS job ` +
      `LEFT JOIN ${replacements} AS known ON known.job_id = job.id ` +
      `LEFT JOIN ${table('keys')} AS own ON own.digest = job.unique_key AND own.job_id = job.id ` +
      `WHERE job.state <= 5 AND job.started_at > 0 AND job.awaits IS NULL AND job.options LIKE '%"debounced":true%' ` +
      'AND known.job_id IS NULL AND own.job_id IS NULL',
    `UPDATE ${jobs} SET state = 1, wait_list = 'time', wait_order = available_at, after_id = NULL ` +
      `WHERE wait_list = 'job' AND wait_order IN (SELECT job_id FROM ${replacements} WHERE successor_id = -1) ` +
      `AND COALESCE(options, '') NOT LIKE '%"orderKey":%'`,
  ];
}

function replayDebouncedWorkflows({ table }: SchemaChanges): string[] {
  const jobs = table('jobs');
  const isKeyless = `state < 5 AND awaits IS NOT NULL AND permits IS NULL AND options LIKE '%"debounced":true%'`;
  return [
    // A debounced workflow that waits does not hold its key yet. It is replayed at once, which takes the key, and then
    // waits as before. Otherwise a job with a newer payload could run first.
    `UPDATE ${jobs} SET wait_list = 'time', wait_order = started_at, available_at = started_at WHERE state = 1 AND ${isKeyless}`,
    // If that job has started already, the older one is cancelled instead, as the release that stored it would have done.
    // DISTINCT makes MySQL copy the subquery's rows, without which it refuses to read the table that it updates.
    `UPDATE ${jobs} SET awaits = NULL WHERE ${isKeyless} AND id IN (SELECT job_id FROM (` +
      `SELECT DISTINCT job_id FROM ${table('replacements')} LEFT JOIN ${jobs} ON id = successor_id ` +
      'WHERE id IS NULL OR started_at > 0) AS overtaken)',
  ];
}

function changeWorkerColumns(change: SchemaChanges): string[] {
  return [
    ...change.dropColumns('workers', ['outage_from', 'outage_until']),
    change.addColumn('workers', 'pulse', 'int', 'NULL'),
  ];
}

function mergeControls(change: SchemaChanges): string[] {
  const { table, type } = change;
  const numbers = ['ceiling', 'window_ms', 'coded_max', 'closed_until'];
  const move = (from: string, kind: string, name: string, columns: string[]): string[] => [
    `INSERT INTO ${table('controls')} (${['kind', 'name', ...columns].join(', ')}) ` +
      `SELECT ${[`'${kind}'`, name, ...columns].join(', ')} FROM ${table(from)} ` +
      `WHERE ${name} NOT IN (SELECT name FROM ${table('controls')} WHERE kind = '${kind}')`,
    change.dropTable(from),
  ];
  return [
    ...change.createTable('controls', [
      `kind ${type('key')} NOT NULL`,
      `name ${type('name')} NOT NULL`,
      `target ${type('text')}`,
      ...numbers.map((column) => `${column} ${type('bigint')} NOT NULL DEFAULT 0`),
      'PRIMARY KEY (kind, name)',
    ]),
    ...move('pauses', 'pause', 'queue', []),
    ...move('rates', 'rate', 'handler', ['ceiling', 'window_ms']),
    ...move('overrides', 'override', 'digest', ['target', 'ceiling', 'coded_max']),
    ...move('throttles', 'throttle', 'handler', ['closed_until']),
  ];
}

/** No handler has `limit_terms` yet, so the first worker to start looks at all of its wait lists once. */
function narrowWakeUps(change: SchemaChanges): string[] {
  return [
    change.addColumn('limits', 'depends_on_workers', 'flag', 'NOT NULL DEFAULT 0'),
    change.addIndex('limits', 'depends', 'depends_on_workers'),
    change.addColumn('wait_lists', 'is_sample', 'flag', 'NOT NULL DEFAULT 0'),
    change.addIndex('wait_lists', 'sample', 'kind, handler, ceiling'),
    change.addColumn('handlers', 'limit_terms', 'key', 'NULL'),
  ];
}

/**
 * Earlier releases stored a job whose settings were not known as ready, and did not always mark it. So every job that has
 * yet to start is resolved anew. No worker has published yet whether its handler has an order key.
 */
function addIncomingJobs(change: SchemaChanges): string[] {
  const jobs = change.table('jobs');
  const isUnresolved = `(unresolved = 1 OR options LIKE '%"byName"%' OR options LIKE '%"fairKey":null%')`;
  return [
    change.dropIndex('jobs', 'guess'),
    ...change.renameColumns('jobs', { queue_guessed: 'unresolved', last_chance: 'manual_retry' }),
    change.addColumn('jobs', 'has_limits', 'flag', 'NOT NULL DEFAULT 0'),
    // A buried job may be retried. If it has a limit after all, the worker that claims it finds out and hands it back.
    `UPDATE ${jobs} SET has_limits = 1 WHERE state <= 5 AND options IS NOT NULL`,
    `UPDATE ${jobs} SET state = -1, wait_list = 'incoming', wait_order = 0, worker_id = 0, leased_until = 0, unresolved = 2 - unresolved ` +
      `WHERE (state IN (1, 4) OR state = 3 AND ${isUnresolved}) AND started_at = 0`,
    change.addColumn('handlers', 'is_ordered', 'flag', 'NOT NULL DEFAULT 0'),
    `UPDATE ${change.table('handlers')} SET is_ordered = 1`,
  ];
}

function shareWatching(change: SchemaChanges): string[] {
  const { type } = change;
  return change.createTable('duties', [
    `name ${type('key')} NOT NULL PRIMARY KEY`,
    `holder_id ${type('bigint')} NOT NULL`,
    `ends_at ${type('bigint')} NOT NULL`,
  ]);
}

/** On PostgreSQL a completed job moves from the state index to `ended`, so a completion still writes one entry. */
function indexJobsByHandler(change: SchemaChanges): string[] {
  if (change.dialect.engine !== 'postgres')
    return [change.addIndex('jobs', 'handler', 'state, handler, queue', 'state = 4 OR state >= 6')];
  return [
    // `findReady` spells the condition in the same odd way, so that the planner can use no other index for it.
    change.addIndex('jobs', 'ready', 'handler, queue', 'state + 0 = 4'),
    change.addIndex('jobs', 'ended', 'state, handler, queue, id', 'state >= 6'),
    change.dropIndex('jobs', 'state'),
    change.addIndex('jobs', 'state', 'state, queue, priority_rank, id, handler', 'state NOT IN (6, 8)'),
  ];
}

function addTotals(change: SchemaChanges): string[] {
  const { table, type, dialect } = change;
  const columns = [
    `state ${type('tiny')} NOT NULL`,
    `handler ${type('name')} NOT NULL`,
    `queue ${type('name')} NOT NULL`,
    `jobs ${type('bigint')} NOT NULL`,
  ];
  return [
    ...change.createTable('totals', [`digest ${type('key')} NOT NULL PRIMARY KEY`, ...columns]),
    ...change.createTable('total_changes', [`id ${dialect.generatedId}`, ...columns]),
    `INSERT INTO ${table('total_changes')} (state, handler, queue, jobs) ` +
      `SELECT state, handler, queue, COUNT(*) FROM ${table('jobs')} ` +
      `WHERE state >= 6 AND NOT EXISTS (SELECT 1 FROM ${table('total_changes')}) GROUP BY state, handler, queue`,
  ];
}

function addSeals(change: SchemaChanges): string[] {
  return [change.addColumn('jobs', 'seal', 'key', 'NULL')];
}

/** The migrations table has every version from now on. */
function dropVersionsTable(change: SchemaChanges): string[] {
  return [change.dropTable('versions')];
}
