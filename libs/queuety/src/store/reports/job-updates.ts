import type { JobUpdate } from '../../core/job-record.js';
import type { Session } from '../../db/driver.js';
import { selectEach } from '../../db/rows.js';
import { columns, sql } from '../../db/sql.js';
import { placeOf, showValue } from '../encryption/sealed-jobs.js';
import { vaultOf } from '../encryption/vault-of.js';
import { type JobRow, JOBS } from '../schema/entities.js';
import { statusOf } from '../schema/job-state.js';
import { explainWaits, WAIT_COLUMNS, type WaitColumns } from './waiting-for.js';

/** With the progress as text. */
export type StoredUpdate = JobUpdate & Pick<JobRow, 'progress'>;

const COLUMNS = [
  'id',
  'handler',
  'queue',
  'state',
  'attempts',
  'afterId',
  'availableAt',
  'progress',
] as const;

/** What `watch` gives, for those of the jobs that exist. It reads no payload, result, error or log. */
export async function readJobUpdates(
  session: Session,
  ids: readonly number[],
  localHandlers: readonly string[],
): Promise<StoredUpdate[]> {
  const rows = await selectEach<Pick<JobRow, (typeof COLUMNS)[number]> & WaitColumns>(
    session,
    ids,
    (slice) => sql`SELECT ${columns(COLUMNS)}, ${WAIT_COLUMNS} FROM ${JOBS} AS job WHERE id IN (${slice})`,
  );
  const waitOf = await explainWaits(session, rows, localHandlers);
  return rows.map((row) => ({
    id: row.id,
    status: statusOf(row.state),
    attempts: row.attempts,
    progress: showValue(vaultOf(session), row.progress, placeOf.progress(row.id)),
    waitingFor: waitOf(row),
  }));
}
