import { distinct, groupBy, idsOf } from '../../core/collections.js';
import type { LogLine } from '../../core/job-record.js';
import { orNote } from '../../core/vault.js';
import type { Session } from '../../db/driver.js';
import { deleteRows, insertRows, selectEach } from '../../db/rows.js';
import { sql } from '../../db/sql.js';
import { placeOf } from '../encryption/sealed-jobs.js';
import { vaultOf } from '../encryption/vault-of.js';
import { type LogRow, LOGS } from '../schema/entities.js';
import type { Transaction } from '../transaction.js';

export const LINES_KEPT = 200;
export const LONGEST_LINE = 2000;

type NewLine = Omit<LogRow, 'id'>;

/** Each job keeps its latest lines. */
export async function appendLogs({ session }: Transaction, lines: readonly NewLine[]): Promise<void> {
  insertRows(
    session,
    LOGS,
    lines.map((row) => ({ ...row, line: vaultOf(session).seal(row.line, placeOf.log(row.jobId)) })),
  );
  const stored = await selectEach<Pick<LogRow, 'id' | 'jobId'>>(
    session,
    distinct(lines.map(({ jobId }) => jobId)),
    (slice) => sql`SELECT id, job_id FROM ${LOGS.by('job')} WHERE job_id IN (${slice})`,
  );
  const byJob = groupBy(
    stored.toSorted((a, b) => a.id - b.id),
    ({ jobId }) => jobId,
  );
  deleteRows(
    session,
    LOGS,
    [...byJob.values()].flatMap((rows) => idsOf(rows.slice(0, -LINES_KEPT))),
  );
}

export async function readLogs(
  session: Session,
  jobIds: readonly number[],
): Promise<(jobId: number) => LogLine[]> {
  const rows = await selectEach<LogRow>(
    session,
    jobIds,
    (slice) => sql`SELECT * FROM ${LOGS.by('job')} WHERE job_id IN (${slice})`,
  );
  const byJob = groupBy(
    rows.toSorted((a, b) => a.id - b.id),
    ({ jobId }) => jobId,
  );
  return (jobId) =>
    (byJob.get(jobId) ?? []).map(({ loggedAt, attempt, line }) => ({
      at: new Date(loggedAt),
      attempt,
      text: orNote(() => vaultOf(session).open(line, placeOf.log(jobId)), String),
    }));
}
