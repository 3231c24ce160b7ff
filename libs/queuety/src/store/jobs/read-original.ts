import type { Session } from '../../db/driver.js';
import { columns, sql } from '../../db/sql.js';
import { openOptions, openPayload } from '../encryption/sealed-jobs.js';
import { vaultOf } from '../encryption/vault-of.js';
import { type JobRow, JOBS } from '../schema/entities.js';
import { SEPARATE_PAYLOAD } from './payloads.js';

const COPIED = [
  'handler',
  'queue',
  'rank',
  'unresolved',
  'maxAttempts',
  'attemptsPinned',
  'options',
] as const;

export type Original = Pick<JobRow, (typeof COPIED)[number] | 'payload'>;

/** Reads what a copy of the job is made from. */
export async function readOriginal(session: Session, id: number): Promise<Original | undefined> {
  const [row] = await session.all<Original & Pick<JobRow, 'seal'>>(sql`
    SELECT ${columns(COPIED)}, seal, COALESCE(${SEPARATE_PAYLOAD}, payload) AS payload FROM ${JOBS} AS job WHERE id = ${id}`);
  if (!row) return undefined;
  const vault = vaultOf(session);
  return {
    ...row,
    payload: openPayload(vault, row, row.payload),
    options: JSON.stringify(openOptions(vault, row)),
  };
}
