import { asClaimed, readFetchedJob } from '../../store/jobs/fetched-job.js';
import type { HookRow } from '../../store/schema/entities.js';
import { hasEnded, ManualRetry } from '../../store/schema/job-state.js';
import type { Claim } from '../call/job-plan.js';
import type { Runtime } from '../common/runtime.js';
import { addFirstPayloads, withPayloads } from './load-payloads.js';
import type { Planner } from './planner.js';

/** Reads a job that has ended, and plans the run that undoes it. That run has no deadline and passes no limit. */
export async function planUndo(
  runtime: Runtime,
  planner: Planner,
  hook: HookRow,
): Promise<Claim | undefined> {
  const stored = await runtime.store.read((session) => readFetchedJob(session, hook.jobId));
  // After a failover that has lost the job, its id may belong to a new job, whose handler must not run here.
  if (stored?.handler !== hook.target || !hasEnded(stored.state)) return undefined;
  await addFirstPayloads(runtime, await withPayloads(runtime, [stored], Infinity));
  const job = Object.assign(asClaimed(stored, { workerId: hook.workerId, claim: 0 }), {
    undoId: hook.id,
    attempts: hook.attempts + 1,
    manualRetry: ManualRetry.None,
    expiresAt: null,
  });
  return {
    job,
    plan: runtime.enter(() => planner.planUndo(job), { id: job.id, handler: job.handler }),
    waitMs: 0,
  };
}
