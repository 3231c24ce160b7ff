import { type Demand, exceeded } from '../../core/demand.js';
import { asUnrecoverable } from '../../core/exceptions.js';
import { updateRows } from '../../db/rows.js';
import { FOR_UPDATE, sql } from '../../db/sql.js';
import { type Fence, stillClaimedBy } from '../jobs/fetched-job.js';
import { Limit } from '../limits/limit.js';
import { lockLimits, saveLimits } from '../limits/limit-rows.js';
import { encodePermits, parsePermits } from '../limits/permits.js';
import { type JobRow, JOBS } from '../schema/entities.js';
import type { Transaction } from '../transaction.js';
import { jobTaken } from './record-inside.js';

/**
 * Spends the cost of a run that was admitted for free, now that it does more than replay. It throws if the cost does
 * not fit. A repeat spends nothing, because the job's permits record the payment.
 *
 * A replay reserves nothing beforehand. With a budget of 3, a parent and two children, the parent's replay would
 * otherwise take the last unit while the second child asks for it.
 */
export async function spendOnNewWork(
  tx: Transaction,
  job: Fence & { id: number },
  budgetKeys: readonly string[],
): Promise<void> {
  const [rows, now, [claimed]] = await Promise.all([
    lockLimits(tx, budgetKeys),
    tx.now(),
    tx.session.all<Pick<JobRow, 'permits'>>(
      sql`SELECT permits FROM ${JOBS.by()} WHERE id = ${job.id} ${stillClaimedBy(job)} ${FOR_UPDATE}`,
    ),
  ]);
  if (!claimed) throw jobTaken();
  const permits = parsePermits(claimed.permits);
  const unpaid = permits.filter(({ charge }) => charge === 'new-work') as Demand[];
  if (unpaid.length === 0) return;
  for (const permit of unpaid) {
    const limit = new Limit(
      rows.find(({ digest }) => digest === permit.limitKey)!,
      now,
    );
    if (limit.usage + permit.units > permit.max) throw asUnrecoverable(exceeded(permit));
    limit.describe({ ...permit, kind: 'spending' });
    limit.used += permit.units;
    saveLimits(tx, [limit.toRow()]);
    permit.charge = 'attempt';
  }
  updateRows(tx.session, JOBS, [job], { permits: encodePermits(permits) });
}
