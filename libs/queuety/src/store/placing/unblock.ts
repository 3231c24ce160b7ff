import { deadlineOf } from '../../core/expiry.js';
import { setDeadlines } from '../jobs/deadlines.js';
import type { LightFacts } from '../jobs/job-facts.js';
import { expiryOf, orderOf } from '../schema/stored-options.js';
import type { Transaction } from '../transaction.js';
import { enterOrders, openOrders } from './orders.js';
import { place } from './place.js';

/**
 * For locked jobs whose prerequisite has completed, or that are retried by hand. They could not have run before, so they
 * are due now at the earliest, and only now join their orders.
 */
export async function unblock(tx: Transaction, jobs: readonly LightFacts[]): Promise<void> {
  if (jobs.length === 0) return;
  const now = await tx.now();
  const due = jobs.map((job) => ({ ...job, availableAt: Math.max(job.availableAt, now) }));
  setDeadlines(
    tx,
    due.flatMap((job) => {
      const expiry = job.expiresAt === null && expiryOf(job);
      return expiry ? { id: job.id, expiresAt: deadlineOf(expiry, job.availableAt) } : [];
    }),
  );
  await place(
    tx,
    due.filter((job) => !orderOf(job)),
    { afterId: null },
  );
  await openOrders(tx, enterOrders(tx, due.filter(orderOf)));
}
