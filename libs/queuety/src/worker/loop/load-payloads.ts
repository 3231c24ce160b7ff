import { idsOf } from '../../core/collections.js';
import { firstPayloadOf } from '../../handlers/first-payload.js';
import type { FetchedJob } from '../../store/jobs/fetched-job.js';
import { readPayloads } from '../../store/jobs/payloads.js';
import { readFirstPayloads } from '../../store/steps/read-steps.js';
import type { Runtime } from '../common/runtime.js';

/** Reads the large payloads of as many of the jobs as fit in `bytes`, and returns those jobs. The first always fits. */
export async function withPayloads(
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

/** Adds what a schema or pipes made of each payload in the job's first run. */
export async function addFirstPayloads(
  { registry, store }: Runtime,
  jobs: readonly FetchedJob[],
): Promise<void> {
  const validated = jobs.filter(({ handler }) => {
    const definition = registry.get(handler);
    return definition?.config.schema ?? definition?.pipes;
  });
  if (validated.length === 0) return;
  const stored = await store.read((session) => readFirstPayloads(session, idsOf(validated)));
  for (const job of validated) job.firstPayload = firstPayloadOf(job.payload!, stored.get(job.id));
}
