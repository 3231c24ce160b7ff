import { statusOf } from '../../../libs/queuety/src/store/schema/job-state.js';
import type { World } from '../world.js';

const ENDED = ['completed', 'buried', 'cancelled'];

/** The stored totals of ended jobs agree with the rows. For a queue that is at rest. */
export async function checkTotals(world: World) {
  const { history, database, time, queuety } = world;
  const rows = await time.holdFor<any[]>(
    database.query('SELECT state, handler, queue FROM queuety_jobs WHERE state >= 6'),
  );
  const jobs = rows.map(({ state, handler, queue }) => ({
    status: statusOf(state),
    handler: String(handler),
    queue: String(queue),
  }));
  const expectCount = (filter: object, count: number) => {
    const stored = jobs.filter((job) => Object.entries(filter).every(([key, value]) => job[key] === value));
    history.expect(
      count === stored.length,
      `${stored.length} jobs match ${JSON.stringify(filter)}, but the totals say ${count}.`,
    );
  };
  const stats = await world.finish(queuety.stats());
  for (const status of ENDED) expectCount({ status }, stats[status]);
  for (const summary of await world.finish(queuety.queues()))
    for (const status of ENDED) expectCount({ status, queue: summary.queue }, summary[status]);
  if (jobs.length > 0) expectCount(jobs[0], await world.finish(queuety.count(jobs[0])));
}
