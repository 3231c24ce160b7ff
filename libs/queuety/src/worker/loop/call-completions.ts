import { completeAndClaim } from '../../store/claim/complete-and-claim.js';
import {
  type Completion,
  hasNoEffects,
  isCompletion,
  NO_REPORTS,
  type Reports,
} from '../../store/claim/settle.js';
import type { Fence } from '../../store/jobs/fetched-job.js';
import { withinOneRequest } from './claim-jobs.js';
import type { Parts } from './parts.js';
import type { Reporter } from './reporter.js';

/** This many take the server longer than a second commit. */
const MANY = 300;

/**
 * Runs `work` on the reports, less the plain completions of bulk calls if those are many. They are stored meanwhile, on
 * another connection. The claim would otherwise wait for them, and the next calls are claimed only after it, by the admission.
 */
export function besideCallCompletions(
  parts: Parts,
  reporter: Reporter,
  fence: Fence,
  reports: Reports,
  work: (rest: Reports) => Promise<void>,
): Promise<void> {
  const { settlements } = reports;
  if (settlements.length < MANY) return work(reports);
  const ofCalls = settlements.filter(({ job }) => parts.runtime.registry.get(job.handler)?.config.bulk);
  const completions = withinOneRequest(ofCalls.filter(isCompletion).filter(hasNoEffects));
  if (completions.length < MANY) return work(reports);
  const apart = new Set<unknown>(completions);
  const rest = { ...reports, settlements: settlements.filter((each) => !apart.has(each)) };
  return both(parts, reporter, fence, completions, () => work(rest));
}

/** Neither may outlast the round, even if the other fails. */
async function both(
  { runtime, executor }: Parts,
  reporter: Reporter,
  fence: Fence,
  completions: readonly Completion[],
  work: () => Promise<void>,
): Promise<void> {
  const nothingElse = { reads: [], handlers: [], maxAttempts: new Map(), plain: undefined, lookups: [] };
  const [stored, worked] = await Promise.allSettled([
    completeAndClaim(runtime.store, { fence, completions, ...nothingElse }),
    work(),
  ]);
  if (stored.status === 'rejected') throw stored.reason;
  const reports = { ...NO_REPORTS, settlements: completions };
  if (stored.value.allCompleted) executor.outbox.remove(reports);
  if (worked.status === 'rejected') throw worked.reason;
  // A job was cancelled or has gained a dependent, so each row needs a look.
  if (!stored.value.allCompleted) await reporter.settle(fence, reports);
}
