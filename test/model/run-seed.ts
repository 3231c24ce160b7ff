import { checkDueFilter, checkPurgeKeeps } from './checks/filters.js';
import { checkHistory } from './checks/index.js';
import { checkReadyCounts } from './checks/ready.js';
import { checkNothingIsLeft, checkNothingIsOwed } from './checks/tables.js';
import { checkTotals } from './checks/totals.js';
import { checkUndos } from './checks/undos.js';
import { checkQuiet, unexplainedJobs } from './checks/waiting.js';
import type { ModelDatabase } from './harness/database.js';
import { randomFrom } from './harness/random.js';
import { Time } from './harness/time.js';
import { History, isLive, nameOf, owesUndo, statusOf } from './history.js';
import { planFrom } from './plan.js';
import { rotateKey } from './rotation.js';
import {
  dispatchAlone,
  dispatchBystander,
  DISPATCHES,
  dispatchInTransaction,
} from './workload/dispatches.js';
import {
  OPERATIONS,
  repeatEvent,
  sendEvent,
  setLimit,
  setPaused,
  setSchedule,
  steerJob,
  steerUndo,
} from './workload/operator.js';
import { moveReaders } from './workload/readers.js';
import { LONG_TICK_MS, World } from './world.js';

const MOVES = 16;
/** Enough for any sleep, window or lease to run out, and to find a worker lost. */
const MOST_IDLE_TICKS = 20;
const MOST_RUNS = 1000;
const MOST_UNDO_STEERINGS = 30;
const DAY_MS = 86_400_000;

/** Runs one seed from an empty database to an empty database. The history that it returns lists the faults. */
export async function runSeed(database: ModelDatabase, seed: number): Promise<History> {
  await database.empty();
  const random = randomFrom(`seed ${seed}`);
  const time = new Time(randomFrom(`jitter ${seed}`).fraction);
  const history = new History(time);
  const plan = planFrom(random, randomFrom(`privacy ${seed}`));
  const world = new World(database, plan, random, history, randomFrom(`shards ${seed}`));
  history.note(JSON.stringify({ ...world.plan, shards: world.neighbour.layout }));
  try {
    await world.start();
    for (let move = 0; move < MOVES && !history.isAborted; move++) {
      await makeMove(world);
      world.moves++;
      if (world.plan.deploysAfter.includes(move)) await rotateKey(world);
    }
    await windDown(world);
    await checkHistory(world);
    await world.finish(world.neighbour.check());
    await cleanUp(world);
  } catch (error: any) {
    if (!history.isAborted) history.abort(error.stack);
  } finally {
    const { length } = history.trace;
    await world.end().catch((error) => history.abort(error.message));
    time.restore();
    history.trace.length = length;
  }
  return history;
}

/** The time moves first, so that the move races with whatever the workers then do. */
async function makeMove(world: World) {
  const { random, plan } = world;
  world.jump(random.pick([0, 0, 0, 0, 0, 40, 40, LONG_TICK_MS]));
  await world.finish(world.neighbour.dispatch());
  moveReaders(world);
  const pickDispatch = () => DISPATCHES[random.pick(plan.dispatches)];
  const kind = random.fraction();
  if (kind < 0.1) disrupt(world);
  if (kind > 0.55) await world.finish(OPERATIONS[random.pick(plan.operations)](world));
  else if (kind > 0.45 && plan.hasTransactions && world.database.dataSource)
    await world.finish(dispatchInTransaction(world, [pickDispatch(), pickDispatch()]));
  else await world.finish(dispatchAlone(world, pickDispatch()));
  if (random.chance(0.1)) await world.finish(checkDueFilter(world));
  if (random.chance(0.3)) await world.replaceWorkers();
}

function disrupt({ random, plan, generator, runningWorkers }: World) {
  const [disruption, worker] = [random.pick(plan.disruptions), random.pick(runningWorkers)];
  if (!worker) return;
  if (disruption === 'shutdowns') void worker.stop();
  if (disruption !== 'crashes' || generator.crashesLeft === 0) return;
  generator.crashesLeft--;
  if (random.chance(0.3)) worker.crash();
  else worker.crashAtWrite(random.between(1, 6), random.pick(['before', 'after']));
}

/** Lets the queue come to rest with the operator's holds in place, and then again without them. */
async function windDown(world: World) {
  const { history } = world;
  const namesOf = (prefix: string) =>
    new Set(history.settings.map(({ name }) => name).filter((name) => name.startsWith(prefix)));
  for (const name of namesOf('schedule ')) await world.finish(setSchedule(world, name, 'removed'));
  await comeToRest(world);
  for (const worker of world.workers) worker.callOffCrash();
  // If the watcher has just crashed, the other workers are quiet only until they have taken over from it.
  for (const _tick of [1, 2]) await world.tick(LONG_TICK_MS);
  await comeToRest(world);
  await checkQuiet(world);
  await checkReadyCounts(world);

  const { order } = history.now;
  for (const name of namesOf('pause '))
    await world.finish(setPaused(world, name.slice('pause '.length), false));
  for (const name of namesOf('limit ')) await world.finish(setLimit(world, name, null));
  const listeners = [...history.jobs.values()].filter(
    (job) => isLive(job) && job.record!.waitingFor === 'event',
  );
  for (const job of listeners) await world.finish(sendEvent(world, job));
  await world.finish(repeatEvent(world));
  for (const job of failedUndos(world).filter(() => world.random.chance(0.5)))
    await world.finish(steerUndo(world, job, 'retry'));
  if (history.now.order > order) await comeToRest(world);
  // A worker without a chain's `catch` class leaves that call to the others, which find it at their next poll.
  if (world.plan.fallback?.layout === 'bare') await world.tick(LONG_TICK_MS);
}

/** Moves the time until every job has ended, or waits for a reason that is true and that time alone will not end. */
async function comeToRest(world: World) {
  const { history, random } = world;
  const countRuns = () =>
    history.runs.filter(({ spec }) => !spec.isBystander).length +
    [...history.jobs.values()].flatMap(({ undoRuns }) => undoRuns).length;
  for (let idleTicks = 0; ;) {
    await world.replaceWorkers();
    await world.finish(world.look());
    const unexplained = unexplainedJobs(history);
    if (history.isAborted) throw new Error('The seed cannot go on.');
    const isBusy =
      world.workers.some(({ state }) => state === 'stopping') ||
      history.alerts.some(({ finishedAt }) => !finishedAt) ||
      [...history.specs.values()].some((spec) => history.awaitsJob(spec)) ||
      (await world.finish(world.neighbour.isBusy()));
    if (unexplained.length === 0 && !isBusy) return;
    if (idleTicks > MOST_IDLE_TICKS || countRuns() > MOST_RUNS) {
      const states = unexplained.map(
        (job) => `${nameOf(job)} (${owesUndo(job) ? 'undo' : (job.record?.waitingFor ?? statusOf(job))})`,
      );
      history.abort(`These jobs never end, and have no true reason to wait: ${states.join(', ')}.`);
    }
    const before = countRuns();
    world.jump(random.pick([1, 2, 2, idleTicks + 3]) * LONG_TICK_MS);
    // A lost job comes back long after the last move, and should find other work in the queue when it does.
    const isAnyLost = unexplained.some(({ runs }) => runs.at(-1)?.outcome === 'crashed');
    if (isAnyLost && idleTicks >= 3 && idleTicks < 8)
      await world.finish(dispatchAlone(world, dispatchBystander));
    await world.time.settle();
    idleTicks = countRuns() > before ? 0 : idleTicks + 1;
  }
}

const failedUndos = ({ history }: World) =>
  [...history.jobs.values()].filter((job) => owesUndo(job) && job.record!.undo === 'failed');

/** So long a tick ends every lease, and the worker that then takes over the chores needs a second before it purges. */
const passRetention = (world: World) => world.tick(40 * DAY_MS).then(() => world.tick(LONG_TICK_MS));

/** Sees that a job whose undo has failed outlasts a purge and its retention. Then it retries that undo or gives it up. */
async function settleUndos(world: World) {
  const { history, random, queuety } = world;
  const failed = failedUndos(world);
  if (failed.length > 0 && random.chance(0.5)) {
    for (const status of ['buried', 'cancelled'] as const) await world.finish(queuety.purge({ status }));
    await passRetention(world);
    await comeToRest(world);
    for (const job of failed)
      history.expect(!job.goneAt, `${nameOf(job)} was purged while its undo had failed.`);
  }
  for (let tries = 0; failedUndos(world).length > 0 && tries < MOST_UNDO_STEERINGS; tries++) {
    for (const job of failedUndos(world))
      await world.finish(steerUndo(world, job, random.pick(['retry', 'retry', 'delete', 'force'])));
    await comeToRest(world);
  }
  await world.finish(checkUndos(world));
}

/** Ends the jobs that still wait, and lets the workers purge all that is past retention. */
async function cleanUp(world: World) {
  const { history, queuety } = world;
  for (const job of [...history.jobs.values()].filter(isLive))
    await world.finish(steerJob(world, 'cancel', job));
  await comeToRest(world);
  await settleUndos(world);
  await checkTotals(world);
  await checkNothingIsOwed(world);
  await world.finish(queuety.purge({ status: 'buried' }));
  if (world.random.chance(0.3)) await world.finish(checkPurgeKeeps(world));
  await checkNothingIsLeft(world, () => passRetention(world));
}
