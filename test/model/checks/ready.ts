import { isLive } from '../history.js';
import { ABSENT } from '../workload/catalog.js';
import type { World } from '../world.js';

/** At rest the workers have free slots, so a job that counts as ready can only be one whose handler they all lack. */
export async function checkReadyCounts(world: World) {
  const { history, queuety } = world;
  const unserved = [...history.jobs.values()].filter((job) => isLive(job) && job.spec.handler === ABSENT);
  for (const { queue, ready, paused } of await world.finish(queuety.queues())) {
    const jobs = paused ? [] : unserved.filter(({ record }) => record!.queue === queue);
    const plain = jobs.filter(({ spec }) => !spec.after && Object.keys(spec.options).length === 0);
    history.expect(
      ready <= jobs.length && ready >= Math.min(plain.length, 1),
      `The queue ${queue} is at rest with ${ready} ready jobs, and ${jobs.length} that lack only a handler.`,
    );
  }
}
