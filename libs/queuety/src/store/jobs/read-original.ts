import type { Session } from '../../db/driver.js';
import { columns, sql } from '../../db/sql.js';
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
  const [row] = await session.all<Original>(sql`
    SELECT ${columns(COPIED)}, COALESCE(${SEPARATE_PAYLOAD}, payload) AS payload FROM ${JOBS} AS job WHERE id = ${id}`);
  return row;
}
