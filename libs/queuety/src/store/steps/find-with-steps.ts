import { idsOf } from '../../core/collections.js';
import type { Session } from '../driver.js';
import { selectEach } from '../rows.js';
import { STEPS } from '../schema/entities.js';
import { sql } from '../sql.js';

/** Returns the ids of those jobs that have a stored durable call. */
export async function findWithSteps(session: Session, jobIds: readonly number[]): Promise<Set<number>> {
  const rows = await selectEach<{ id: number }>(
    session,
    jobIds,
    (slice) => sql`SELECT DISTINCT job_id AS id FROM ${STEPS.by()} WHERE job_id IN (${slice})`,
  );
  return new Set(idsOf(rows));
}
