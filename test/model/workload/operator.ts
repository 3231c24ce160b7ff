import {
  EraseIncompleteException,
  InvalidInputException,
  JobNotFoundException,
  JobStatusException,
} from 'queuety';
import { ancestorsOf, isLive, type Job, nameOf, owesUndo, statusOf, type Steering } from '../history.js';
import type { World } from '../world.js';
import { concurrencyFrom, concurrencyWithin, QUEUES, tagsOf, TARGETS } from './catalog.js';
import { jobQueuesOf, OWN_QUEUE, STRANGE_NAMES } from './fallback.js';
import { callsOf, describe, keyOf, keyRefOf, payloadOf, stepsOf } from './spec.js';

// What an operator does while the workers run. A call may be refused, since the job may have moved on meanwhile.

/** How each text from `update` begins. */
export const UPDATED = 'updated at';

const REFUSALS = [JobNotFoundException, JobStatusException, InvalidInputException];

/** Returns whether the call was taken. */
async function attempt({ history }: World, call: Promise<unknown>) {
  try {
    const count = await call;
    history.note(`done${count === undefined ? '' : `: ${count}`}`);
    return true;
  } catch (error: any) {
    if (!REFUSALS.some((refusal) => error instanceof refusal)) throw error;
    history.note(`refused: ${error.message}`);
    return false;
  }
}

async function steer(
  world: World,
  kind: Steering['kind'],
  text: string,
  reaches: Steering['reaches'],
  call,
  flags: Pick<Steering, 'isSingle' | 'isForced' | 'isByTag'> = {},
) {
  const { history } = world;
  const steering: Steering = { kind, reaches, ...flags, ...history.note(`operator: ${text}`) };
  history.steerings.push(steering);
  if (await attempt(world, call())) steering.end = history.now;
  else history.steerings.splice(history.steerings.indexOf(steering), 1);
  return steering.end !== undefined;
}

/** Mostly a job that the call suits, and now and then any job. */
function pickJob({ random, history }: World, suits: (job: Job) => boolean): Job | undefined {
  const jobs = [...history.jobs.values()];
  return random.pick(random.chance(0.85) ? jobs.filter(suits) : jobs);
}

const mayBeLive = (job: Job) => !job.record || isLive(job);

const isOrHasAncestor = (test: (job: Job) => boolean) => (job: Job) => [job, ...ancestorsOf(job)].some(test);

/** A job that is the only one with its key is often named by that key. */
function refOf({ random, history }: World, job: Job) {
  const key = keyOf(job.spec);
  const isOnly = key && [...history.jobs.values()].every((each) => each === job || keyOf(each.spec) !== key);
  return isOnly && random.chance(0.7) ? keyRefOf(job.spec) : job.id;
}

export function steerJob(world: World, kind: 'cancel' | 'bury' | 'delete' | 'retry', job: Job | undefined) {
  if (!job) return;
  const isJob = (each: Job) => each === job;
  const reaches = kind === 'retry' ? isOrHasAncestor(isJob) : isJob;
  return steer(world, kind, `${kind} ${nameOf(job)}`, reaches, () => world.queuety[kind](refOf(world, job)), {
    isSingle: true,
  });
}

export function deleteByForce(world: World, job: Job) {
  const call = () => world.queuety.delete(job.id, { force: true });
  const flags = { isSingle: true, isForced: true };
  return steer(world, 'delete', `delete ${nameOf(job)} by force`, (each) => each === job, call, flags);
}

/** Only the operator moves a job on from an undo that is done or has failed, so the answer to a call is known for those. */
export async function steerUndo(world: World, job: Job, kind: 'retry' | 'delete' | 'force') {
  const { undo } = job.record!;
  const isTaken = await (kind === 'force' ? deleteByForce(world, job) : steerJob(world, kind, job));
  const mustTake = { 'retry failed': true, 'retry done': false, 'delete failed': false }[`${kind} ${undo}`];
  world.history.expect(
    isTaken === (mustTake ?? isTaken),
    `A ${kind} of ${nameOf(job)} was ${isTaken ? 'taken' : 'refused'} while its undo was ${undo}.`,
  );
}

/** A filter for a call that changes many jobs, and the jobs that it may reach. It spares the callbacks of batches, so they can be counted. */
function pickFilter(world: World): [object, (job: Job) => boolean] {
  const spec = pickJob(world, mayBeLive)?.spec;
  const { handler, tenant } = spec && !spec.callback ? spec : { handler: 'plain', tenant: 1 };
  const tag = spec && world.random.pick(tagsOf(spec));
  if (tag && world.random.chance(0.6)) return [{ tag }, (job) => tagsOf(job.spec).includes(tag)];
  if (world.random.chance(0.25)) {
    const jobs = [...world.history.jobs.values()].filter(
      (job) => !job.spec.callback && world.random.chance(0.3),
    );
    return [{ ids: jobs.map(({ id }) => id) }, (job) => jobs.includes(job)];
  }
  if (world.random.chance(0.5)) return [{ handler }, (job) => job.spec.handler === handler];
  return [
    { handler, search: `"tenant": ${tenant}` },
    (job) => job.spec.handler === handler && job.spec.tenant === tenant,
  ];
}

export async function setPaused({ history, queuety }: World, queue: string, value: boolean) {
  history.settings.push({
    name: `pause ${queue}`,
    value,
    ...history.note(`operator: ${value ? 'pause' : 'resume'} ${queue}`),
  });
  await (value ? queuety.pause(queue) : queuety.resume(queue));
}

export async function setLimit(world: World, name: string, max: number | null) {
  const { history, queuety } = world;
  const setting = { name, value: max ?? undefined, ...history.note(`operator: set ${name} to ${max}`) };
  if (await attempt(world, queuety.setLimit(TARGETS[name], max))) history.settings.push(setting);
}

export async function setSchedule(world: World, name: string, value: 'on' | 'paused' | 'removed') {
  const { history, queuety } = world;
  history.settings.push({ name, value, ...history.note(`operator: ${name} is ${value}`) });
  await queuety[{ on: 'resumeSchedule', paused: 'pauseSchedule', removed: 'unschedule' }[value]](name);
}

export async function sendEvent(world: World, job: Job | undefined) {
  if (!job) return;
  const { history, random, queuety } = world;
  const { order } = history.note(`operator: send an event to ${nameOf(job)}`);
  // Ids count for each job, so different jobs get the same ones.
  const id = random.chance(0.6) ? `event ${job.eventsSent.length}` : undefined;
  const data = `for ${job.id} at ${order}`;
  const send = () => attempt(world, queuety.send(refOf(world, job), 'go', data, { id }));
  // Two deliveries that come at once cannot see each other.
  const answers = await Promise.all(id && random.chance(0.4) ? [send(), send()] : [send()]);
  if (answers.includes(true)) job.eventsSent.push({ data, id });
}

/** Sends an id again. That succeeds whatever has become of the job, and no wait may get the event. */
export async function repeatEvent(world: World) {
  const { history, random, queuety } = world;
  const sent = [...history.jobs.values()].flatMap((job) =>
    job.eventsSent.flatMap(({ id }) =>
      id && history.steeringsOf(job, 'delete').length === 0 ? { job, id } : [],
    ),
  );
  if (sent.length === 0) return;
  const { job, id } = random.pick(sent);
  history.note(`operator: send ${id} to ${nameOf(job)} again`);
  const isTaken = await attempt(world, queuety.send(job.id, 'go', `a repeat of ${id}`, { id }));
  history.expect(isTaken, `The repeat of ${id} for ${nameOf(job)} was refused.`);
}

/** Afterwards, each job that had the tag is gone, unless the call has named it as kept for an undo. */
async function erase(world: World) {
  const { history, random, queuety } = world;
  await world.look();
  const tag = random.pick([...history.jobs.values()].flatMap(({ spec }) => tagsOf(spec)));
  if (!tag) return;
  const tagged = [...history.jobs.values()].filter(
    ({ record, spec }) => record?.tags.includes(tag) && !spec.debounce,
  );
  // A debounced job may have had the tag with an earlier payload.
  const reaches = (job: Job) =>
    [...history.specs.values()].some((spec) => spec.jobs.includes(job) && tagsOf(spec).includes(tag));
  history.erasedTags.add(tag);
  let kept: number[] = [];
  const isFallbackKnown = history.runs.some(({ spec }) => spec.fallback);
  const call = () =>
    queuety.erase({ tag }).catch((error) => {
      if (!(error instanceof EraseIncompleteException)) throw error;
      kept = error.left.undoing;
      history.expect(
        !isFallbackKnown || !error.left.untagged.some((name) => STRANGE_NAMES.includes(name)),
        `The erasure of ${tag} waits for the tags of a fallback, which has none.`,
      );
      return error.message;
    });
  // It only cancels a job that owes an undo.
  const cancelling: Steering = { kind: 'cancel', reaches, ...history.now };
  history.steerings.push(cancelling);
  await steer(world, 'delete', `erase ${tag}`, reaches, call, { isByTag: true });
  cancelling.end = history.now;
  await world.look();
  for (const job of tagged)
    history.expect(job.goneAt || kept.includes(job.id), `${nameOf(job)} has outlived the erasure of ${tag}.`);
  const schedules = (await queuety.schedules()).map(({ name }) => name);
  for (const { schedule, options } of history.specs.values()) {
    if (!schedule || !options.tags?.includes(tag)) continue;
    history.expect(
      !schedules.includes(schedule.name),
      `${schedule.name} has outlived the erasure of ${tag}.`,
    );
    history.settings.push({ name: schedule.name, value: 'removed', ...history.now });
  }
}

/** A new payload follows the same script. It may move between the job's row and the table for large payloads. */
async function update(world: World) {
  const { history, random, queuety } = world;
  const job = pickJob(world, mayBeLive);
  if (!job) return;
  const { spec } = job;
  const { order } = history.now;
  const revision = job.updates.filter(({ changes }) => changes.payload).length + 1;
  // A debounce and a restart replace the payload themselves.
  const keepsPayload = spec.debounce || spec.calls.some(({ kind }) => kind === 'restart');
  const parts = Object.entries({
    ...(!keepsPayload && { payload: { ...payloadOf({ ...spec, isLarge: random.chance(0.3) }), revision } }),
    progress: `${UPDATED} ${order}`,
    log: `${UPDATED} ${order}`,
  }).filter(([name]) => name === 'log' || random.chance(0.7));
  const changes = Object.fromEntries(parts);
  history.note(`operator: update the ${Object.keys(changes)} of ${nameOf(job)}`);
  if (!(await attempt(world, queuety.update(refOf(world, job), changes)))) return;
  const moment = history.now;
  const { status } = (await queuety.find(job.id)) ?? {};
  job.updates.push({ ...moment, changes, wasPending: status === 'pending' });
}

function setConcurrency({ random, history, runningWorkers, slots }: World) {
  const worker = runningWorkers.length > 0 ? random.pick(runningWorkers) : undefined;
  const { running, queues, changes } = slots.get(worker!) ?? {};
  if (!running) return;
  const concurrency = concurrencyWithin(concurrencyFrom(random), queues);
  changes!.push({
    order: history.note(`${worker!.name} gets ${JSON.stringify(concurrency)} slots`).order,
    concurrency,
  });
  running.setConcurrency(concurrency);
}

export const OPERATIONS: Record<string, (world: World) => unknown> = {
  setConcurrency,
  update,
  cancel: (world) => steerJob(world, 'cancel', pickJob(world, mayBeLive)),
  bury: (world) => steerJob(world, 'bury', pickJob(world, mayBeLive)),
  retry: (world) =>
    steerJob(
      world,
      'retry',
      pickJob(world, (job) => job.burials.length > 0 || statusOf(job) === 'buried'),
    ),

  async delete(world) {
    await world.look();
    await steerJob(
      world,
      'delete',
      pickJob(world, (job) => !job.goneAt),
    );
  },

  repeatEvent,

  async steerUndo(world) {
    const { random, history } = world;
    await world.look();
    const jobs = [...history.jobs.values()].filter(({ goneAt, record }) => record && !goneAt);
    const job = random.pick(
      jobs.filter(random.chance(0.6) ? owesUndo : ({ spec }) => stepsOf(spec.calls).some(({ undo }) => undo)),
    );
    if (job) await steerUndo(world, job, random.pick(['retry', 'retry', 'delete', 'delete', 'force']));
  },

  async reschedule(world) {
    const { random, queuety } = world;
    const job = pickJob(world, mayBeLive);
    const change = random.pick([
      { delay: 0 },
      { delay: 2 },
      { priority: random.between(0, 3) },
      { queue: random.pick(job?.spec.fallback ? jobQueuesOf(job.spec.fallback) : QUEUES) },
    ]);
    if (!job) return;
    const text = `reschedule ${nameOf(job)} ${JSON.stringify(change)}`;
    await steer(
      world,
      'reschedule',
      text,
      (each) => each === job,
      () => queuety.reschedule(refOf(world, job), change),
    );
  },

  cancelAll(world) {
    const [filter, matches] = pickFilter(world);
    return steer(world, 'cancel', `cancelAll ${JSON.stringify(filter)}`, matches, () =>
      world.queuety.cancelAll(filter),
    );
  },

  retryBuried(world) {
    const [filter, matches] = pickFilter(world);
    const text = `retryBuried ${JSON.stringify(filter)}`;
    return steer(world, 'retry', text, isOrHasAncestor(matches), () => world.queuety.retryBuried(filter));
  },

  async purge(world) {
    await world.look();
    const [filter, matches] = pickFilter(world);
    const options = {
      ...filter,
      status: world.random.pick(['pending', 'completed', 'buried', 'cancelled'] as const),
    };
    await steer(
      world,
      'delete',
      `purge ${JSON.stringify(options)}`,
      matches,
      () => world.queuety.purge(options),
      { isByTag: 'tag' in filter },
    );
  },

  erase,

  async rekey({ history, plan, queuety }) {
    if (!plan.isEncrypted) return;
    history.note('operator: rekey');
    await queuety.rekey();
  },

  async cancelBatch(world) {
    const group = world.random.pick(world.history.groups.filter(({ id, specs }) => id && specs[0].storedAt));
    if (!group) return;
    group.cancelledAt ??= world.history.note(`operator: cancelBatch of ${group.specs.map(({ tag }) => tag)}`);
    await world.queuety.cancelBatch(group.id!);
  },

  pause(world) {
    const queue = world.random.pick(world.plan.fallback ? [...QUEUES, OWN_QUEUE] : QUEUES);
    return setPaused(world, queue, !world.history.valueNow(`pause ${queue}`));
  },

  setLimit: (world) =>
    setLimit(world, world.random.pick(Object.keys(TARGETS)), world.random.pick([0, 1, 2, 8, null])),

  send: (world) =>
    sendEvent(
      world,
      pickJob(world, (job) => mayBeLive(job) && callsOf(job.spec.calls).some(({ kind }) => kind === 'event')),
    ),

  /** Stores a schedule, or steers one of the two that a seed may have. */
  async schedules(world) {
    const { random, history, generator, queuety } = world;
    const name = random.pick(['schedule a', 'schedule a', 'schedule b']);
    const state = history.valueNow(name);
    if (state === 'removed') return;
    if (state && random.chance(0.5)) {
      history.settings.push({ name: `run ${name}`, value: true, ...history.note(`operator: run ${name}`) });
      return attempt(world, queuety.runSchedule(name));
    }
    if (state) return setSchedule(world, name, random.pick([state === 'on' ? 'paused' : 'on', 'removed']));
    const timing = { every: random.pick([1, 3]), overlap: random.pick(['allow', 'skip', 'buffer'] as const) };
    const spec = generator.job('schedule', { schedule: { name, ...timing } });
    history.settings.push({
      name,
      value: 'on',
      ...history.note(`operator: ${name} ${JSON.stringify(timing)}: ${describe(spec)}`),
    });
    await queuety.schedule(name, {
      handler: spec.handler,
      payload: payloadOf(spec),
      ...timing,
      ...spec.options,
    });
  },
};
