import fc from 'fast-check';
import { ThrottlesExceptions } from 'queuety';
import { expect, test } from 'vitest';
import { boot, handler } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';

// The clock moves in steps of 40 minutes, so a window of an hour covers exactly two, however slow the test is.
const STEP = '40m';
const WINDOW = '1h';

const count = (max: number) => fc.integer({ min: 1, max });
const maybe = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined, freq: 2 });

const anyLimits = fc.record({
  rate: maybe(
    fc.record({
      max: fc.integer({ min: 3, max: 6 }),
      keyed: fc.boolean(),
      weighted: fc.boolean(),
      countFailures: fc.boolean(),
    }),
  ),
  group: maybe(fc.record({ limit: count(3), keyed: fc.boolean() })),
  throttled: fc.boolean(),
});
const anyJob = fc.record({
  name: fc.constantFrom('a', 'b'),
  queue: fc.constantFrom('x', 'y'),
  tenant: count(2),
  cost: count(3),
  priority: fc.constantFrom(0, 0, 2),
  ending: fc.constantFrom('complete', 'complete', 'fail', 'release'),
  turns: count(4),
});
const anyStep = fc.record({
  jobs: fc.array(anyJob, { maxLength: 10, size: 'max' }),
  stop: maybe(fc.record({ how: fc.constantFrom('cancel', 'delete', 'bury'), which: fc.nat() })),
  paused: maybe(fc.constantFrom('x', 'y')),
  concurrency: fc.tuple(count(6), count(6)),
});
const anyStory = fc.record({
  limits: fc.record({ a: anyLimits, b: anyLimits }),
  budget: fc.integer({ min: 3, max: 6 }),
  steps: fc.array(anyStep, { minLength: 2, maxLength: 4 }),
});

/** Keeps its own books of every limit, from what the handlers see. */
class Books {
  step = 0;
  readonly faults: string[] = [];
  private readonly running = new Set<any>();
  private readonly starts = new Set<any>();
  private readonly failures: any[] = [];
  private readonly seen = new Set<number>();

  constructor(private readonly story) {}

  /** The first limit under which the job does not fit now. */
  obstacle(job, hasStarted = false) {
    const { rate, group } = this.story.limits[job.name];
    const sum = (runs, weighted) =>
      [...runs, job].reduce((total, run) => total + (weighted ? run.cost : 1), 0);
    const running = [...this.running];
    const inWindow = [...this.starts].filter(
      (run) =>
        run.name === job.name && run.step >= this.step - 1 && (!rate?.keyed || run.tenant === job.tenant),
    );
    if (rate && sum(inWindow, rate.weighted) > rate.max) return 'rate';
    // Jobs start a moment after their claims, so one with a higher limit that was claimed later may be running first.
    const rivals = running.filter(
      (run) =>
        this.groupOf(run) === this.groupOf(job) &&
        !(hasStarted && this.story.limits[run.name].group?.limit > group?.limit),
    );
    if (group && sum(rivals, false) > group.limit) return 'group';
    if (
      job.queue === 'x' &&
      sum(
        running.filter((run) => run.queue === 'x'),
        true,
      ) > this.story.budget
    )
      return 'budget';
  }

  isThrottled({ name }) {
    const recent = this.failures.filter((run) => run.name === name && run.step >= this.step - 1);
    return this.story.limits[name].throttled && recent.length >= 2;
  }

  handler(name: string) {
    const { rate, group, throttled } = this.story.limits[name];
    const { keyed, ...rest } = rate ?? {};
    const config = {
      backoff: [0],
      rateLimit: rate && { ...rest, window: WINDOW, key: keyed ? (job) => job.tenant : undefined },
      ...(group && { concurrencyGroup: (job) => this.groupOf(job), concurrencyLimit: group.limit }),
    };
    const middleware = () => (throttled ? [new ThrottlesExceptions({ max: 2, window: WINDOW })] : []);
    return handler(name, (job, context) => this.run(job, context), config, { middleware });
  }

  private groupOf({ name, tenant }) {
    const { group } = this.story.limits[name];
    return group && (group.keyed ? `tenant ${tenant}` : 'shared');
  }

  private async run(job, context) {
    const obstacle = this.obstacle(job, true);
    if (obstacle) this.faults.push(`Job ${context.id} started over its ${obstacle}.`);
    const run = { ...job, step: this.step };
    this.running.add(run);
    this.starts.add(run);
    await new Promise((resolve) => setTimeout(resolve, job.turns));
    this.running.delete(run);

    const ending = this.seen.has(context.id) ? 'complete' : job.ending;
    this.seen.add(context.id);
    if (ending === 'release') context.release(0);
    if (ending !== 'fail') return;
    if (!this.story.limits[job.name].rate?.countFailures) this.starts.delete(run);
    this.failures.push(run);
    throw new Error('It failed.');
  }
}

async function play(database, story) {
  const books = new Books(story);
  const options = {
    providers: [books.handler('a'), books.handler('b')],
    budgets: { queues: { x: story.budget } },
  };
  const apps = [await boot(database, options), await boot(database, options)];
  const { queuety } = apps[0];
  const pending = async () => (await queuety.list({ status: 'pending', limit: 100 })).items;

  async function work(concurrency: number[], paused?: string) {
    await Promise.all(apps.map((app, at) => app.queuety.flush({ concurrency: concurrency[at] })));
    const waiting = (await pending())
      .filter(({ queue }) => queue !== paused)
      .toSorted((a, b) => b.priority - a.priority || a.id - b.id);
    // Wait lists take turns, and the others may be keeping room for the one whose turn it is. That has nobody to wait for.
    const heads = new Map<string, any>();
    for (const { priority, payload: job } of waiting.toReversed() as any[])
      if (priority === waiting[0].priority) heads.set(`${job.name} ${job.queue} ${job.tenant}`, job);
    if (heads.size > 0)
      expect([...heads.values()].some((job) => books.isThrottled(job) || books.obstacle(job))).toBe(true);
    books.step++;
    for (const app of apps) app.advance(STEP);
  }

  for (const { jobs, stop, paused, concurrency } of story.steps) {
    await Promise.all(
      jobs.map((job) =>
        queuety
          .dispatch(job.name, { ...job })
          .onQueue(job.queue)
          .costUnits(job.cost)
          .withPriority(job.priority),
      ),
    );
    const waiting = await pending();
    if (stop && waiting.length > 0) await queuety[stop.how](waiting[stop.which % waiting.length].id);
    if (paused) await queuety.pause(paused);
    await work(concurrency, paused);
    if (paused) await queuety.resume(paused);
  }
  while ((await pending()).length > 0) await work([3, 3]);

  expect(books.faults).toEqual([]);
  expect(await database.query('SELECT * FROM queuety_wait_lists')).toEqual([]);
  expect(await database.query('SELECT * FROM queuety_limits WHERE used <> 0 OR idle_at IS NULL')).toEqual([]);
  await Promise.all(apps.map((app) => app.close()));
  for (const table of ['jobs', 'limits']) await database.query(`DELETE FROM queuety_${table}`);
}

onEveryEngine('random jobs under random limits', (database) => {
  test('never exceed a limit, and never wait while there is room', async () => {
    const numRuns = Number(process.env.QUEUETY_TEST_STORIES ?? (database.engine === 'sqlite' ? 12 : 4));
    await fc.assert(
      fc.asyncProperty(anyStory, (story) => play(database, story)),
      { seed: 20_261, numRuns, endOnFailure: true },
    );
  });
});
