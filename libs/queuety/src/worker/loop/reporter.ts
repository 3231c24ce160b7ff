import { hasFault } from '../../core/exceptions.js';
import type { Admission, AdmissionRequest } from '../../store/claim/admit.js';
import { NO_REPORTS, type Reports } from '../../store/claim/settle.js';
import { settleAndAdmit } from '../../store/claim/settle-and-admit.js';
import { checkClaims, returnUnknownClaims } from '../../store/claim/unknown-claims.js';
import type { Fence } from '../../store/jobs/fetched-job.js';
import { mayBury } from '../../store/lifecycle/end-attempts.js';
import type { Parts } from './parts.js';
import { mayBlameOneReport, sendApart } from './send-apart.js';

/**
 * How often the worker compares its claims with the database's. A failover or a restore undoes only recent work, so
 * the check is frequent only for a while after a job.
 */
const CHECK_CLAIMS = { busyMs: 5000, idleMs: 60_000 };
const MOST_NAMED = 10;

/** Stores a worker's reports, and makes the database agree with the worker again after a failure. */
export class Reporter {
  /** What the last failure has left unknown: whether its transaction committed (`claims`), or which report caused it (`reports`). */
  private doubt: 'none' | 'claims' | 'reports' = 'none';
  private checkedAt: number;
  private busyAt = -Infinity;

  constructor(private readonly parts: Parts) {
    this.checkedAt = parts.runtime.clock.now();
  }

  /** Whether the worker has no jobs, has stored every report, and has no failed write left to check. */
  get isSettled(): boolean {
    return this.parts.executor.isIdle && this.doubt === 'none';
  }

  /**
   * The time between two checks for jobs that the database shows as this worker's, but that the worker does not hold.
   * The loop must not sleep for longer, because no other worker can find those jobs.
   */
  get checkEveryMs(): number {
    const { busyMs, idleMs } = CHECK_CLAIMS;
    return this.parts.runtime.clock.now() - this.busyAt < idleMs ? busyMs : idleMs;
  }

  /** Stores the reports in one transaction. With a request, the same transaction decides which jobs may start. */
  async settle(
    { workerId }: Fence,
    reports: Reports,
    request?: AdmissionRequest,
  ): Promise<Admission | undefined> {
    const { runtime, executor, hooks } = this.parts;
    const admission = await settleAndAdmit(runtime.store, hooks.ownerFor(workerId), reports, request);
    if (reports.settlements.some(({ outcome }) => mayBury(outcome))) hooks.expect();
    executor.outbox.remove(reports);
    return admission;
  }

  /** Called when storing reports or taking jobs has failed. The next `repair` acts on it. */
  noteFailure(error: unknown): void {
    this.doubt = mayBlameOneReport(error) || hasFault(error, 'refused') ? 'reports' : 'claims';
  }

  /** Names the jobs whose outcomes are waiting for the database, for the log. */
  describeUnstored(): string {
    const ids = this.parts.executor.outbox.unsettled.map(({ job }) => job.id);
    if (ids.length === 0) return '';
    const more = ids.length > MOST_NAMED ? ` and ${ids.length - MOST_NAMED} more` : '';
    return `These jobs stay processing until their outcomes are stored: ${ids.slice(0, MOST_NAMED).join(', ')}${more}. `;
  }

  /** Runs while no claim is under way, when the jobs that the worker holds are known exactly. */
  async repair({ workerId }: Fence): Promise<void> {
    const { runtime, executor, hooks } = this.parts;
    if (this.doubt === 'reports') {
      const reports = executor.outbox.peek();
      await sendApart(runtime, hooks.ownerFor(workerId), reports, (settlements) =>
        executor.outbox.remove({ ...NO_REPORTS, settlements }),
      );
      executor.outbox.remove(reports);
      hooks.expect();
      this.doubt = 'claims';
    }
    if (this.doubt === 'none' && !this.isCheckDue()) return;
    const held = executor.holding;
    const { hasUnknown, hasHooks } = await checkClaims(runtime.store, workerId, held);
    // A commit that was cut off may still be under way, and only the transaction waits for that.
    if (hasUnknown || this.doubt === 'claims') await returnUnknownClaims(runtime.store, workerId, held);
    if (hasHooks) hooks.expect();
    this.doubt = 'none';
    this.checkedAt = runtime.clock.now();
  }

  private isCheckDue(): boolean {
    const now = this.parts.runtime.clock.now();
    if (!this.parts.executor.isIdle) this.busyAt = now;
    // The clock may have gone either way.
    return Math.abs(now - this.checkedAt) >= this.checkEveryMs;
  }
}
