import { type History, isLive, type Job, owesUndo, parentOf, statusOf } from '../history.js';
import { ABSENT, demandsOf, exclusiveKeysOf, orderKeyOf } from '../workload/catalog.js';
import { callsOf } from '../workload/spec.js';
import { LONG_TICK_MS, type World } from '../world.js';
import { outlivesParent } from './steps.js';

/** A heartbeat, a poll and each chore read once or twice in a long tick. */
const MOST_IDLE_READS = 20;
const QUIET_TICKS = [LONG_TICK_MS, 40, 110];
const TRIES_FOR_QUIET = 20;

/**
 * The jobs whose undo is pending, and those that have not ended and whose `waitingFor` is not both true and lasting. A job that waits for another job
 * is explained only if that job is, so jobs that wait for each other are never explained.
 */
export function unexplainedJobs(history: History): Job[] {
  const waiting = new Set(
    [...history.jobs.values()].filter((job) => !statusOf(job) || isLive(job) || owesUndo(job)),
  );
  const explained: Job[] = [];
  for (let before = -1; explained.length > before;) {
    before = explained.length;
    for (const job of waiting)
      if (hasLastingReason(history, job, explained) && waiting.delete(job)) explained.push(job);
  }
  return [...waiting];
}

function hasLastingReason(history: History, job: Job, explained: Job[]) {
  if (!job.record) return false;
  const { spec, record } = job;
  if (owesUndo(job)) return record.undo === 'failed';
  // When a worker cancels a parent, a chore cancels the children about a second later.
  if (outlivesParent(history, job)) return false;
  if (spec.options.expiresIn && !spec.after && !history.wasRetried(job) && spec.handler !== ABSENT)
    return false;
  switch (record.waitingFor) {
    case 'handler':
      return spec.handler === ABSENT;
    case 'pause':
      return history.valueNow(`pause ${record.queue}`);
    case 'event':
      return waitsForEvent(job) || explained.some((each) => isLive(each) && parentOf(each) === job);
    case 'job': {
      const prerequisite = history.jobs.get(record.after!);
      if (prerequisite)
        return (
          statusOf(prerequisite) === 'buried' || (isLive(prerequisite) && explained.includes(prerequisite))
        );
      return explained.some((each) => isLive(each) && parentOf(each) === job);
    }
    case 'order':
      return (
        orderKeyOf(spec) &&
        explained.some((each) => orderKeyOf(each.spec) === orderKeyOf(spec) && each.record!.after === null)
      );
    case 'rate-limit':
    case 'concurrency':
    case 'budget':
      return isHeldByLimit(history, job, explained.filter(isLive));
    default:
      return false;
  }
}

/** The job has a wait without a timeout open, and has taken every event that was sent to it. */
function waitsForEvent({ spec, calledAt, outcomes, eventsSent }: Job) {
  const open = callsOf(spec.calls).filter(({ name }) => calledAt.has(name) && !outcomes.has(name));
  const taken = [...outcomes.values()].filter((outcome: any) => outcome?.data).length;
  return taken >= eventsSent.length && open.some((call) => call.kind === 'event' && !call.timeout);
}

function isHeldByLimit(history: History, job: Job, explained: Job[]) {
  const demandsOfJob = ({ spec, record }: Job) => demandsOf(spec, record!.queue);
  const isClosedTo = (each: Job) =>
    demandsOfJob(each).some(({ override, units }) => history.valueNow(override!) < units);
  const keysOf = (each: Job) => [...demandsOfJob(each).map(({ key }) => key), ...exclusiveKeysOf(each.spec)];
  const isShared = (keys: string[]) => keys.some((key) => keysOf(job).includes(key));
  if (isClosedTo(job)) return true;
  return explained.some(
    (other) =>
      (other.calledAt.size > 0 && isShared(exclusiveKeysOf(other.spec))) ||
      // The first job of a wait list keeps its room, also while an operator has closed one of its limits.
      (isClosedTo(other) && isShared(keysOf(other))),
  );
}

/** Workers with nothing to do stop claiming and writing, whatever jobs still wait. */
export async function checkQuiet(world: World) {
  let busiest = { reads: 0, writes: 0 };
  for (let tries = 0; tries < TRIES_FOR_QUIET; tries++) {
    busiest = { reads: 0, writes: 0 };
    for (const ms of QUIET_TICKS) {
      await world.tick(ms);
      for (const { calls } of world.runningWorkers)
        busiest = {
          reads: Math.max(busiest.reads, calls.reads),
          writes: Math.max(busiest.writes, calls.writes),
        };
    }
    if (busiest.writes === 0 && busiest.reads <= MOST_IDLE_READS) return;
  }
  world.history.expect(
    false,
    `An idle worker does not go quiet. In one tick it made ${JSON.stringify(busiest)}.`,
  );
}
