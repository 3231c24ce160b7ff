import { performance } from 'node:perf_hooks';
import { idsOf } from '../core/collections.js';
import { firstPayloadOf } from '../handlers/first-payload.js';
import type { Fence, FetchedJob } from '../store/claim/fetched-job.js';
import { leaseHeld, markHeldSuspects, setPlanLosses } from '../store/claim/leases.js';
import { readPayloads } from '../store/jobs/payloads.js';
import type { Controls } from '../store/limits/controls.js';
import { State } from '../store/schema/job-state.js';
import { readFirstPayloads } from '../store/steps/read-steps.js';
import type { JobPlan, Planner } from './planner.js';
import type { Runtime } from './runtime.js';

export interface PlannedJob {
  job: FetchedJob;
  plan: JobPlan;
}

/** After this long the rest are given back, so that a slow key function holds up no more than one round. */
const PLANNING_MS = 200;

/** Reads the payloads of as many of the jobs as fit in `bytes`, and returns those jobs. The first always fits. */
export async function withPayloads(
  runtime: Runtime,
  jobs: FetchedJob[],
  bytes: number,
): Promise<FetchedJob[]> {
  const fitting = await withLargePayloads(runtime, jobs, bytes);
  const validated = fitting.filter(({ handler }) => {
    const definition = runtime.registry.get(handler);
    return definition?.config.schema ?? definition?.pipes;
  });
  if (validated.length === 0) return fitting;
  const stored = await runtime.store.read((session) => readFirstPayloads(session, idsOf(validated)));
  for (const job of validated) job.firstPayload = firstPayloadOf(job.payload!, stored.get(job.id));
  return fitting;
}

async function withLargePayloads(
  { store }: Runtime,
  jobs: FetchedJob[],
  bytes: number,
): Promise<FetchedJob[]> {
  if (jobs.every(({ payload }) => payload !== null)) return jobs;
  let left = bytes;
  const end = jobs.findIndex((job, at) => job.payload === null && (left -= job.payloadLength) < 0 && at > 0);
  const fitting = end < 0 ? jobs : jobs.slice(0, end);
  const large = fitting.filter(({ payload }) => payload === null);
  const payloads = await store.read((session) => readPayloads(session, idsOf(large)));
  // A payload that is gone fails its job, unless the job is gone too.
  for (const job of large) job.payload = payloads.get(job.id) ?? '';
  return fitting;
}

/** Works out the settings and limits of jobs. This runs user code, so no transaction may be open. */
export class JobPlanning {
  private hasPlannedHeld = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly planner: Planner,
  ) {}

  /**
   * Returns the plans of the first jobs. A held job has no lease that would show a crash. But if planning it kills a
   * worker, the one that starts next meets it first. So a worker makes suspects of its first held jobs until it is through.
   */
  async plan(jobs: readonly FetchedJob[], controls: Controls, fence: Fence): Promise<PlannedJob[]> {
    const held = this.hasPlannedHeld
      ? []
      : jobs.filter((job) => job.state === State.Held && job.planLosses === 0);
    if (held.length === 0) return this.planEach(jobs, controls, fence);
    await markHeldSuspects(this.runtime.store, idsOf(held), true);
    const planned = await this.planEach(jobs, controls, fence);
    await markHeldSuspects(this.runtime.store, idsOf(held), false);
    this.hasPlannedHeld = true;
    return planned;
  }

  private async planEach(
    jobs: readonly FetchedJob[],
    controls: Controls,
    fence: Fence,
  ): Promise<PlannedJob[]> {
    const { runtime, planner } = this;
    const planOf = (job: FetchedJob): JobPlan =>
      runtime.enter(() => planner.plan(job, controls), { id: job.id, handler: job.handler });
    const count = (job: FetchedJob, losses: number): Promise<void> =>
      runtime.store.read((session) => setPlanLosses(session, job, losses, fence));

    const planned: PlannedJob[] = [];
    const until = performance.now() + PLANNING_MS;
    for (const job of jobs) {
      if (job.state === State.Processing) {
        planned.push({ job, plan: planner.plan(job, controls) });
      } else if (planned.length > 0 && performance.now() > until) {
        continue;
      } else if (job.planLosses === 0) {
        planned.push({ job, plan: planOf(job) });
      } else if (job.state === State.Ready || (await leaseHeld(runtime.store, job, fence))) {
        const burial = planner.planBurialIfDeadly(job);
        if (!burial) await count(job, job.planLosses + 1);
        planned.push({ job, plan: burial ?? planOf(job) });
        if (!burial) await count(job, 0);
      }
    }
    return planned;
  }
}
