import { leaseIncoming, placeIncoming } from '../../store/claim/incoming.js';
import type { Fence } from '../../store/jobs/fetched-job.js';
import type { Scope } from '../../store/jobs/scope.js';
import { withPayloads } from './load-payloads.js';
import type { Parts } from './parts.js';
import { leaveUnresolved, resolveStored } from './resolve-stored.js';

/** Works out the settings of the earliest incoming jobs of this app's handlers, and places them. Returns whether there were any. */
export async function resolveIncoming(
  { runtime, executor, planner, keyGuard }: Parts,
  fence: Fence,
  scope: Scope,
): Promise<boolean> {
  const { store, registry, settings } = runtime;
  const leased = await leaseIncoming(store, scope, fence);
  if (leased.length === 0) return false;
  const loaded = await withPayloads(runtime, leased, executor.room(false).payloadBytes);
  const resolutions = await keyGuard.each(loaded, fence, {
    run(job) {
      try {
        return resolveStored(job, registry.get(job.handler)!, settings);
      } catch {
        return leaveUnresolved(job, registry.get(job.handler)!);
      }
    },
    isDeadly: (job) => planner.isDeadly(job),
    giveUp: (job) => leaveUnresolved(job, registry.get(job.handler)!),
  });
  await store.transact((tx) => placeIncoming(tx, leased, resolutions, fence));
  return true;
}
