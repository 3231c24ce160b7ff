import { deadlineOf } from '../../core/expiry.js';
import type { Transaction } from '../transaction.js';
import { setDeadlines } from './deadlines.js';
import type { LightFacts } from './job-facts.js';
import { makePending } from './make-pending.js';
import { joinOrders } from './orders.js';
import { lifetimeOf, orderOf } from './stored-options.js';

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
      const lifetime = job.expiresAt === null && lifetimeOf(job);
      return lifetime ? { id: job.id, expiresAt: deadlineOf(lifetime, job.availableAt) } : [];
    }),
  );
  await makePending(
    tx,
    due.filter((job) => !orderOf(job)),
    { afterId: null },
  );
  await joinOrders(tx, due.filter(orderOf));
}
