import type { Definition } from '../handlers/definition.js';
import { findGuessed, type GuessedJob, settleQueues } from '../store/jobs/guessed-queues.js';
import { readPayload } from '../store/reports/job-records.js';
import { State } from '../store/schema/job-state.js';
import type { Runtime } from './runtime.js';

/** Moves this worker's jobs from the queues that their dispatchers guessed to the right ones, a chunk at a step. */
export async function* routeJobs(runtime: Runtime): AsyncGenerator<void> {
  const { registry, store } = runtime;
  const names = registry.all
    .filter(({ config, settingsByName }) => config.queue ?? settingsByName)
    .map(({ name }) => name);
  if (names.length === 0) return;
  for (;;) {
    const queues = new Map<number, string>();
    for (const job of await store.read((session) => findGuessed(session, names)))
      queues.set(job.id, (await queueOf(runtime, registry.get(job.handler)!, job)) ?? job.queue);
    if (queues.size === 0 || (await settleQueues(store, queues)) === 0) return;
    yield;
  }
}

async function queueOf(
  { store }: Runtime,
  { config, settingsByName }: Definition,
  { id, state }: GuessedJob,
): Promise<string | undefined> {
  if (!settingsByName || state === State.Completed || state === State.Cancelled) return config.queue;
  const payload = await store.read((session) => readPayload(session, id));
  try {
    return settingsByName(payload).queue ?? config.queue;
  } catch {
    // The job's attempt meets the same fault, and records it.
    return undefined;
  }
}
