import { type History, nameOf, type Run } from '../history.js';
import type { NeighbourRun } from '../neighbour.js';
import { costOf, demandsOf, FAILURES, isBulk, THROTTLE_SECONDS } from '../workload/catalog.js';
import type { World } from '../world.js';
import { NEWS_MS, wasReported } from './jobs.js';

const isRunningAtStartOf = (run: NeighbourRun) => (other: NeighbourRun) =>
  other.start.order <= run.start.order && (other.end?.order ?? Infinity) > run.start.order;

const namesOf = (runs: Run[]) => runs.map(({ job }) => nameOf(job)).join(', ');

const demandsOfRun = ({ spec, queue }: Run) => demandsOf(spec, queue);

/** A bulk call counts once, so its first run stands for the others. */
const callsOf = ({ runs }: History) => runs.filter((run) => !isBulk(run.spec) || run.call?.[0] === run);

/** At the start of each run, every rate, group and budget that applies to the run has room for it. */
export function checkLimits({ history }: World) {
  const runs = callsOf(history);
  const demands = new Map(runs.map((run) => [run, demandsOfRun(run)]));
  for (const run of runs) {
    const { at, order } = run.start;
    for (const { key, max, windowMs, override } of demands.get(run)!) {
      const isInWindow = ({ start }: Run) => start.order <= order && start.at > at - windowMs!;
      const unitsOf = (other: Run) => demands.get(other)!.find((each) => each.key === key)?.units ?? 0;
      const users = runs.filter(windowMs ? isInWindow : isRunningAtStartOf(run)).filter(unitsOf);
      const used = users.reduce((sum, other) => sum + unitsOf(other), 0);
      const allowed = Math.max(...history.valuesOf(override!, at - NEWS_MS, at).map((value) => value ?? max));
      history.expect(used <= allowed, `${namesOf(users)} took ${used} of ${key}, which allows ${allowed}.`);
    }
  }
}

/** `context.throttle` holds the jobs like the one that called it, and so does `ThrottlesExceptions` after failures. */
export function checkThrottles({ history }: World) {
  const ratesOf = (run: Run) =>
    demandsOfRun(run)
      .filter(({ windowMs }) => windowMs)
      .map(({ key }) => key);
  const startsWithin = (ms: number, earlier: Run, run: Run) =>
    run.start.at > earlier.end!.at + NEWS_MS && run.start.at < earlier.end!.at + ms;
  const reported = history.runs.filter((run) => wasReported(history, run));
  for (const run of history.runs) {
    const throttle = reported.find((earlier) => {
      if (earlier.outcome !== 'throttled' || earlier.spec.calls.length > 0) return false;
      const rates = ratesOf(earlier);
      const isAlike =
        rates.length > 0
          ? ratesOf(run).some((key) => rates.includes(key))
          : earlier.spec.handler === run.spec.handler;
      return isAlike && startsWithin(THROTTLE_SECONDS * 1000, earlier, run);
    });
    history.expect(
      !throttle,
      `${nameOf(run.job)} started while ${throttle && nameOf(throttle.job)} had it throttled.`,
    );
    if (run.spec.handler !== 'fragile') continue;
    const failures = reported.filter(
      (earlier) =>
        earlier.spec.handler === 'fragile' &&
        earlier.outcome === 'threw' &&
        startsWithin(FAILURES.window * 1000, earlier, run),
    );
    history.expect(
      failures.length < FAILURES.max,
      `${nameOf(run.job)} started right after ${namesOf(failures)} had failed.`,
    );
  }
}

/** A worker keeps to its own `concurrency` and `maxCostUnits`, over all shards. An idle worker takes one job of any cost. */
export function checkWorkerCapacity({ history, plan, slots, neighbour }: World) {
  const { maxCostUnits = Infinity } = plan.worker;
  const all = [
    ...callsOf(history).map((run) => ({ ...run, name: nameOf(run.job), cost: costOf(run.spec) })),
    ...neighbour.runs.map((run) => ({ ...run, name: "a neighbour's job", cost: 1 })),
  ];
  for (const run of all) {
    const runs = all.filter(isRunningAtStartOf(run)).filter(({ process }) => process === run.process);
    const cost = runs.reduce((sum, each) => sum + each.cost, 0);
    const { concurrency } = slots.get(run.process)!.changes.findLast(({ order }) => order < run.start.order)!;
    const sizes = typeof concurrency === 'number' ? { '*': concurrency } : concurrency;
    const poolOf = ({ queue }: NeighbourRun) => (queue in sizes ? queue : '*');
    const inPool = runs.filter((other) => poolOf(other) === poolOf(run));
    const fits = inPool.length <= sizes[poolOf(run)] && (cost <= maxCostUnits || runs.length === 1);
    const names = runs.map(({ name }) => name).join(', ');
    history.expect(fits, `${run.process.name} ran ${names} at once, which is more than it may.`);
  }
}
