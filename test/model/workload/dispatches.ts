import type { JobStatus } from 'queuety';
import type { EntityManager } from 'typeorm';
import { inboxInsert } from '../../inbox/support.js';
import { range } from '../../support/app.js';
import { inTransaction } from '../harness/transaction.js';
import { nameOf } from '../history.js';
import type { World } from '../world.js';
import { handlerOf, QUEUES, subscribersOf } from './catalog.js';
import { ChainStopped } from './handlers.js';
import {
  describe,
  type Group,
  itemOf,
  payloadOf,
  type PublishedEvent,
  type Spec,
  uniqueKeyOf,
} from './spec.js';

/** Makes a dispatch, and returns the specs that it has stored. */
type Dispatch = (world: World, manager?: EntityManager) => Promise<Spec[]>;

const CALLBACKS = ['onSuccess', 'onFailure', 'onFinish'] as const;

const KEY_STATUSES: (JobStatus[] | undefined)[] = [
  undefined,
  undefined,
  undefined,
  [],
  ['pending'],
  ['pending', 'processing', 'buried'],
  ['pending', 'processing', 'completed', 'buried', 'cancelled'],
];

function noteSending({ history }: World, how: string, specs: Spec[]) {
  for (const spec of specs) spec.sentAt = history.note(`${how}: ${describe(spec)}`);
}

function noteId({ history }: World, spec: Spec, id: number) {
  const earlier = history.jobs.get(id);
  if (spec.options.unique && earlier && earlier.spec !== spec) spec.repeats = earlier;
  else history.meet(id, spec.tag).spec = spec;
  history.note(`${spec.tag} has the id ${id}${spec.repeats ? `, as it repeats ${nameOf(earlier!)}` : ''}`);
}

async function dispatchOne(world: World, spec: Spec, manager?: EntityManager) {
  const {
    queue,
    priority,
    concurrencyGroup,
    concurrencyLimit,
    rateLimit,
    unique,
    tags,
    headers,
    ...sameName
  } = spec.options;
  noteSending(world, 'dispatch', [spec]);
  const job = world.queuety.dispatch(handlerOf(spec), payloadOf(spec));
  if (queue) job.onQueue(queue);
  if (priority !== undefined) job.withPriority(priority);
  if (concurrencyGroup) job.concurrencyGroup(concurrencyGroup, concurrencyLimit);
  if (rateLimit) job.rateLimit(...rateLimit);
  if (unique) job.unique(unique, spec.keyRule);
  if (headers) job.withHeaders(headers);
  // By the tenant, so that both kinds of dispatch occur.
  if (spec.fallback && spec.tenant % 2 === 0) job.forFallback();
  if (tags) job.withTags(...tags);
  for (const [option, value] of Object.entries(sameName)) if (value !== undefined) job[option](value);
  if (spec.debounce) job.debounce(spec.debounce.key, spec.debounce.seconds);
  if (spec.after) job.after(spec.after.jobs[0].id);
  if (manager) job.inTransaction(manager);
  noteId(world, spec, await job);
  return [spec];
}

async function dispatchList(world: World, specs: Spec[], manager?: EntityManager) {
  noteSending(world, 'dispatch in a list', specs);
  const ids = await world.queuety.batch(specs.map(itemOf), { manager });
  specs.forEach((spec, at) => noteId(world, spec, ids[at]));
  return specs;
}

/** A debounced job whose payload is replaced keeps its options, so all dispatches with one key have the same. */
function newOrRepeat({ random, generator, history }: World, hasKey: (spec: Spec) => unknown): Spec {
  const earlier = random.pick([...history.specs.values()].filter(hasKey));
  return earlier && random.chance(earlier.keyRule?.scope ? 0.4 : 0.8)
    ? generator.copyOf(earlier)
    : generator.job('alone');
}

/** All keys that belong to a queue have the same text, so jobs of different handlers meet in them. */
function giveUniqueKey({ random, history }: World, spec: Spec) {
  const scope = random.pick([undefined, 'queue'] as const);
  const statuses = random.pick(KEY_STATUSES);
  const seconds = random.pick(statuses?.length === 0 ? [3, 3600] : [undefined, undefined, 3, 3600]);
  if (scope) spec.options.queue ??= QUEUES[0];
  spec.options.unique = scope ? 'shared' : spec.tag;
  spec.keyRule = { scope, while: statuses, for: seconds };
  spec.keyRule = [...history.specs.values()].find((each) => uniqueKeyOf(each) === uniqueKeyOf(spec))!.keyRule;
}

function newGroup({ random, generator, history }: World, kind: Group['kind']): Group {
  const group: Group = { kind, specs: [], callbacks: [] };
  group.specs = range(random.between(2, 4)).map(() => generator.job('group', { group }));
  if (random.chance(0.4)) group.maxCostUnits = random.between(2, 8);
  history.groups.push(group);
  return group;
}

export const DISPATCHES: Record<string, Dispatch> = {
  dispatch: (world, manager) => dispatchOne(world, world.generator.job('alone'), manager),

  lists: (world, manager) =>
    dispatchList(
      world,
      range(world.random.between(2, 4)).map(() => world.generator.job('list')),
      manager,
    ),

  unique(world, manager) {
    const spec = newOrRepeat(world, ({ options }) => options.unique);
    if (!spec.options.unique) giveUniqueKey(world, spec);
    return dispatchOne(world, spec, manager);
  },

  debounce(world, manager) {
    const spec = newOrRepeat(world, ({ debounce }) => debounce);
    spec.options.delay = undefined;
    spec.debounce ??= { key: spec.tag, seconds: world.random.pick([0.05, 1]) };
    return dispatchOne(world, spec, manager);
  },

  async after(world, manager) {
    const { random, generator, history } = world;
    const candidates = [...history.jobs.values()].filter(
      (job) => job.spec.storedAt && !job.spec.debounce && history.steeringsOf(job, 'delete').length === 0,
    );
    return dispatchOne(world, generator.job('alone', { after: random.pick(candidates)?.spec }), manager);
  },

  async chains(world, manager) {
    const group = newGroup(world, 'chain');
    group.specs.forEach((spec, at) => (spec.after = group.specs[at - 1]));
    noteSending(world, `chain with maxCostUnits=${group.maxCostUnits}`, group.specs);
    const chain = world.queuety.chain(group.specs.map(itemOf)).catch(ChainStopped);
    if (group.maxCostUnits) chain.maxCostUnits(group.maxCostUnits);
    if (manager) chain.inTransaction(manager);
    noteId(world, group.specs[0], await chain.dispatch());
    return group.specs;
  },

  async batches(world, manager) {
    const group = newGroup(world, 'batch');
    group.allowsFailures = world.random.chance(0.5);
    const batch = world.queuety.createBatch(group.specs.map(itemOf));
    group.callbacks = CALLBACKS.map((name) => {
      const spec = world.generator.blank({ handler: 'callback', callback: { group, name } });
      batch[name]('callback', payloadOf(spec));
      return spec;
    });
    const terms = `maxCostUnits=${group.maxCostUnits} allowFailures=${group.allowsFailures}`;
    noteSending(world, `batch with ${terms} callbacks=${group.callbacks.map(({ tag }) => tag)}`, group.specs);
    if (group.allowsFailures) batch.allowFailures();
    if (group.maxCostUnits) batch.maxCostUnits(group.maxCostUnits);
    if (manager) batch.inTransaction(manager);
    group.id = await batch.dispatch();
    return group.specs;
  },

  /** A copy with a new payload has the original's options, except for its key, its delay and its prerequisite. */
  async copies(world, manager) {
    const { random, generator, history, queuety } = world;
    const original = random.pick(
      [...history.jobs.values()].filter(
        (job) =>
          job.spec.storedAt &&
          !job.spec.group &&
          !job.spec.event &&
          history.steeringsOf(job, 'delete', 'reschedule').length === 0,
      ),
    );
    if (!original) return [];
    const spec = Object.assign(generator.copyOf(original.spec), { debounce: undefined, keyRule: undefined });
    Object.assign(spec.options, { unique: undefined, delay: undefined });
    noteSending(world, `copy of ${nameOf(original)}`, [spec]);
    noteId(world, spec, await queuety.copy(original.id, { payload: payloadOf(spec), manager }));
    return [spec];
  },

  async inbox(world, manager) {
    const specs = range(world.random.between(1, 3)).map(() =>
      world.generator.job('inbox', { isFromInbox: true }),
    );
    noteSending(world, 'insert into the inbox', specs);
    const statement = inboxInsert(
      specs.map((spec) => ({
        handler: spec.handler,
        payload: JSON.stringify(payloadOf(spec)),
        ...spec.options,
      })),
    );
    await world.dispatcher.use(() => (manager ?? world.database).query(statement));
    return specs;
  },

  async events(world, manager) {
    const { random, generator, history, queuety } = world;
    const earlier = random.pick(
      [...history.specs.values()].filter(({ event, storedAt }) => event && storedAt),
    );
    if (earlier && random.chance(0.3)) {
      const { name, id } = earlier.event!;
      history.note(`publish ${name} again with the id ${id}`);
      const ids = await queuety.publish(name, {}, { id, manager });
      history.expect(ids.length === 0, `The repeat of the event ${id} made jobs.`);
      return [];
    }
    // A subscriber counts from its app's first boot.
    if (!history.subscribedAt) return [];
    const [name, tenant] = [random.pick(['paid', 'sent']), random.pick([1, 2])];
    const event: PublishedEvent = { name, id: `e${history.specs.size}`, specs: [] };
    event.specs = subscribersOf(name)
      .toSorted()
      .map((handler) => generator.job('given', { handler, tenant, event }));
    noteSending(world, `publish ${name}`, event.specs);
    const byHandler = Object.fromEntries(event.specs.map(({ handler, tag }) => [handler, tag]));
    const ids = await queuety.publish(name, { byHandler, tenant }, { id: event.id, manager });
    history.expect(ids.length === event.specs.length, `The event ${event.id} made ${ids.length} jobs.`);
    ids.forEach((id, at) => noteId(world, event.specs[at], id));
    return event.specs;
  },

  /** Enough jobs of one bulk handler to fill a call or two. */
  crowds(world, manager) {
    const { random, generator } = world;
    const handler = random.pick(['bulk', 'bulkLimited']);
    const specs = range(random.between(2, 7)).map(() => generator.job('given', { handler }));
    return dispatchList(world, specs, manager);
  },

  /** One tenant's backlog, and behind it a job of another tenant. */
  bursts(world, manager) {
    const burst = `burst${world.history.specs.size}`;
    const options = { concurrencyGroup: burst, concurrencyLimit: 1 };
    const specs = ['busy', 'busy', 'busy', 'busy', 'quiet'].map((fairBy) =>
      world.generator.blank({ burst, options: { ...options, fairBy } }),
    );
    return dispatchList(world, specs, manager);
  },
};

export const dispatchBystander: Dispatch = (world) =>
  dispatchOne(world, world.generator.blank({ isBystander: true }));

export async function dispatchAlone(world: World, dispatch: Dispatch) {
  const specs = await dispatch(world);
  const moment = world.history.note('stored');
  for (const spec of specs) spec.storedAt = moment;
}

/** Makes some dispatches in a transaction, which stays open while the workers go on, and then commits or rolls back. */
export async function dispatchInTransaction(world: World, dispatches: Dispatch[]) {
  const { history, random } = world;
  const [staysOpenMs, commits] = [random.pick([0, 50, 1500]), random.chance(0.65)];
  const rollback = new Error('The transaction is rolled back.');
  const before = new Map([...history.jobs.values()].map((job) => [job, job.spec]));
  const specs: Spec[] = [];
  history.note('BEGIN');
  try {
    await inTransaction(history, world.dispatcher, world.database.dataSource!, async (manager) => {
      for (const dispatch of dispatches) specs.push(...(await dispatch(world, manager)));
      if (staysOpenMs > 0) await world.time.sleep(staysOpenMs);
      const early = specs.find((spec) => history.runs.some((run) => run.spec === spec));
      history.expect(!early, `${early?.tag} ran before its transaction had committed.`);
      if (!commits) throw rollback;
      history.note('COMMIT');
    });
    const moment = history.note('stored');
    for (const spec of specs) spec.storedAt = moment;
  } catch (error) {
    if (error !== rollback) throw error;
    history.note('ROLLBACK');
    for (const spec of specs) {
      for (const job of spec.jobs.splice(0)) {
        if (before.has(job)) job.spec = before.get(job)!;
        else history.jobs.delete(job.id);
      }
      spec.isRolledBack = true;
    }
  }
}
