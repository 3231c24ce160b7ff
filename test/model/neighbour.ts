import type { JobContext, QueuetyOptions } from 'queuety';
import { handler } from '../support/app.js';
import { never, type Process } from './harness/process.js';
import type { Random } from './harness/random.js';
import type { Run } from './history.js';
import { QUEUES } from './workload/catalog.js';
import type { World } from './world.js';

export const NEIGHBOUR_HANDLER = 'neighbour';

export type NeighbourRun = Pick<Run, 'process' | 'queue' | 'start' | 'end'>;

/**
 * A second shard, whose jobs share the workers' slots with those under test, and often have the same ids. It has a
 * random source of its own, so the rest of a seed is the same with and without it.
 *
 * With `schemas`, the default shard is under test, and the neighbour shares its connections. With `servers`, the
 * neighbour is the default shard, on another server.
 */
export class Neighbour {
  readonly layout: 'none' | 'schemas' | 'servers';
  readonly runs: NeighbourRun[] = [];
  private readonly ids: number[] = [];

  constructor(
    private readonly world: World,
    private readonly random: Random,
  ) {
    const layout = random.pick(['none', 'schemas', 'servers'] as const);
    this.layout = layout === 'schemas' && !world.database.schema ? 'servers' : layout;
  }

  get shardUnderTest() {
    return this.layout === 'servers' ? 'main' : 'default';
  }

  private get shard() {
    return this.layout === 'servers' ? 'default' : 'neighbour';
  }

  get allShards() {
    return this.layout === 'none' ? [this.shardUnderTest] : [this.shardUnderTest, this.shard];
  }

  get options(): QueuetyOptions {
    const { url, otherUrl, schema, engine } = this.world.database;
    if (this.layout === 'schemas') return { database: url, shards: { neighbour: { schema } } };
    // An app that does not know the neighbour's schema must be told which of the database's two queues is its own.
    const own = { database: url, ...(schema && engine === 'postgres' && { schema: 'queuety' }) };
    return this.layout === 'none' ? own : { database: otherUrl, shards: { main: own } };
  }

  /** A job may dispatch another through the injected `Queuety`, which must put that one in the same shard. */
  handlerFor(process: Process) {
    const { history, time } = this.world;
    const handle = async ({ ms, hasSequel }, context: JobContext) => {
      if (process.isDead) return never();
      const { id, shard, queue, signal } = context;
      const run: NeighbourRun = {
        process,
        queue,
        start: history.note(`neighbour #${id} starts on ${process.name}`),
      };
      this.runs.push(run);
      history.expect(shard === this.shard, `A neighbour's job ran in the shard ${shard}.`);
      try {
        if (ms > 0) await time.sleep(ms, signal);
        if (hasSequel)
          this.ids.push(await process.injected.dispatch(NEIGHBOUR_HANDLER, { ms: 0 }).maxAttempts(50));
      } catch (error: any) {
        history.expect(
          error.name !== 'CancelledException',
          `Neighbour #${id} was cancelled, and nobody had asked.`,
        );
        throw error;
      } finally {
        run.end = history.note(`neighbour #${id} ends`);
      }
    };
    return handler(NEIGHBOUR_HANDLER, handle);
  }

  async dispatch() {
    const { random } = this;
    if (this.layout === 'none' || random.chance(0.4)) return;
    const items = Array.from({ length: random.between(1, 3) }, () => ({
      handler: NEIGHBOUR_HANDLER,
      payload: { ms: random.pick([0, 0, 30, 300]), hasSequel: random.chance(0.3) },
      queue: random.pick(QUEUES),
      maxAttempts: 50,
    }));
    this.ids.push(...(await this.world.dispatcher.injected.shard(this.shard).batch(items)));
  }

  async isBusy() {
    if (this.layout === 'none') return false;
    const { pending, processing } = await this.world.dispatcher.injected.shard(this.shard).stats();
    return pending + processing > 0;
  }

  /** For a queue that is at rest. */
  async check() {
    if (this.layout === 'none') return;
    const { history, dispatcher } = this.world;
    const { items } = await dispatcher.injected.shard(this.shard).list({ limit: 1000 });
    const completed = items.filter((job) => job.status === 'completed' && job.handler === NEIGHBOUR_HANDLER);
    history.expect(
      completed.length === items.length,
      "The neighbour's shard has jobs that are not its completed own.",
    );
    for (const id of this.ids)
      history.expect(
        completed.some((job) => job.id === id),
        `Neighbour #${id} is not in its shard.`,
      );
  }
}
