// The workload. A plan says how a job behaves: it runs for `ms`, and throws on its first `fails` attempts.
import { setTimeout as sleep } from 'node:timers/promises';
import { JobNotFoundException, JobStatusException } from 'queuety';
import { awaitReaders, startReader } from './reader.mjs';
import { TICK } from './settings.mjs';

const ALWAYS = 99;
/** A saga that has not come to the chosen call by then is cancelled wherever it is. */
const SAGA_PATIENCE_MS = 4000;

/** Only its name is stored. The workers have the class that acts. */
class ChainCatch {
  handle() {}
}

class ChangeOfMind extends Error {}

const times = (count, make = () => ({})) => Array.from({ length: count }, (_, at) => make(at));
const items = (payloads, extras) => payloads.map((payload) => ({ handler: 'work', payload, ...extras }));
const ignore = (Kind) => (error) => {
  if (!(error instanceof Kind)) throw error;
};
const tagOf = ({ name }) => `${name}.0`;

const mixed = (random, doomed) => ({
  ms: random.between(0, 10),
  fails: random.chance(doomed) ? ALWAYS : Number(random.chance(0.1)),
});

function single({ queuety, offer }, handler, plan, refine = (job) => job, terms = {}) {
  return offer([plan], async ([payload]) => [await refine(queuety.dispatch(handler, payload))], terms);
}

/** Dispatches that are made together, and so share their writes. */
async function together(count, dispatch) {
  const failure = (await Promise.allSettled(times(count, dispatch))).find(({ reason }) => reason);
  if (failure) throw failure.reason;
}

function inList({ queuety, offer }, plans, extras) {
  return offer(plans, (payloads) => queuety.batch(items(payloads, extras)));
}

async function transaction({ queuety, dataSource, offer, random }, commits) {
  const send = ([first, second, ...rest], note) =>
    dataSource.transaction(async (manager) => {
      const id = await queuety.dispatch('work', first).unique().inTransaction(manager);
      const next = await queuety
        .dispatch('work', { ...second, after: first.tag })
        .after(id)
        .inTransaction(manager);
      const ids = await queuety.batch(items(rest), { manager });
      await sleep(random.between(0, 50));
      if (commits) return [id, next, ...ids];
      note('rolled-back');
      throw new ChangeOfMind();
    });
  await offer(times(random.between(3, 8)), send).catch(ignore(ChangeOfMind));
}

/** It is urgent, so that it is under way when its cancellation or its deadline comes. */
async function saga(tools) {
  const { random, queuety, trace } = tools;
  const ending = ['completed', 'buried', 'expired', 'cancelled', 'cancelled'][random.between(0, 4)];
  const cancelAt = random.chance(0.5) ? 'charge' : 'approval';
  const plan = { ending, ms: cancelAt === 'charge' ? 700 : 10, undoThrows: random.chance(0.2) };
  const refine = (job) => (ending === 'expired' ? job.expiresIn(1.5) : job).withPriority(3);
  const terms = {
    mayBeCancelled: ending === 'cancelled' || ending === 'expired',
    mayBeBuried: ending === 'buried',
  };
  const offer = await single(tools, 'saga', plan, refine, terms);
  if (ending !== 'cancelled') return;
  const [id] = offer.answer;
  const deadline = Date.now() + SAGA_PATIENCE_MS;
  const hasCome = async () =>
    (await queuety.steps(id).catch(ignore(JobNotFoundException)))?.some(({ name }) => name === cancelAt);
  while (Date.now() < deadline && !(await hasCome())) await sleep(150);
  // A failover may have lost the job meanwhile, and given its id to another.
  if ((await queuety.find(id))?.payload?.tag !== tagOf(offer)) return;
  await queuety.cancel(id).then(() => trace('cancelled', { id }), ignore(JobStatusException));
}

async function loop(tools) {
  const { random } = tools;
  const plan = {
    rounds: random.between(1, 5),
    chunks: random.between(1, 20),
    throwsIn: random.between(0, 9),
    delay: random.chance(0.3) ? 0.1 : undefined,
  };
  const offer = await single(tools, 'loop', plan);
  startReader(tools, offer.answer[0], tagOf(offer));
}

export const SCENARIOS = {
  // These two have a handler of their own, whose pace lets workers claim ahead.
  plain: {
    weight: 6,
    play: (tools) => together(tools.random.between(1, 30), () => single(tools, 'quick', {})),
  },
  list: {
    weight: 6,
    play: (tools) =>
      inList(tools, times(tools.random.between(40, 200)), {
        handler: 'quick',
        queue: `bulk-${tools.random.between(1, 3)}`,
        priority: tools.random.between(0, 3),
        delay: tools.random.chance(0.2) ? 0.3 : undefined,
      }),
  },
  crowd: {
    weight: 3,
    play: (tools) =>
      inList(
        tools,
        times(tools.random.between(5, 60), (at) => ({ ...mixed(tools.random, 0.02), crowd: at % 2 })),
        { handler: 'crowd', tags: ['crowd'] },
      ),
  },
  // Keeps every worker in the middle of something when its fault comes.
  slow: {
    weight: 8,
    play: (tools) =>
      single(tools, 'work', { ms: tools.random.between(300, 2000) }, (job) =>
        tools.random.chance(0.2) ? job.maxAttempts(1) : job,
      ),
  },
  retries: {
    weight: 2,
    play: (tools) =>
      inList(
        tools,
        times(10, () => ({ fails: tools.random.between(1, 3) })),
      ),
  },
  doomed: {
    weight: 2,
    play: (tools) =>
      inList(
        tools,
        times(2, () => ({ fails: ALWAYS })),
        { maxAttempts: 2 },
      ),
  },
  released: { weight: 1, play: (tools) => single(tools, 'work', { releaseUntil: Date.now() + 400 }) },
  unique: {
    weight: 3,
    play: (tools) =>
      together(4, () => {
        const uniqueKey = `key-${tools.random.between(1, 12)}`;
        const plan = { uniqueKey, ms: tools.random.between(0, 200) };
        return single(tools, 'work', plan, (job) => job.unique(uniqueKey), { uniqueKey });
      }),
  },
  dependents: {
    weight: 3,
    async play(tools) {
      const first = await single(tools, 'work', mixed(tools.random, 0.05));
      await together(3, async () => {
        await sleep(tools.random.between(0, 30));
        await single(tools, 'work', { after: tagOf(first) }, (job) => job.after(first.answer[0]));
      });
    },
  },
  chain: {
    weight: 3,
    play: ({ queuety, offer, random }) =>
      offer(
        times(random.between(2, 6), () => mixed(random, 0.05)),
        async (payloads) => {
          const links = payloads.map((payload, at) => ({ ...payload, after: payloads[at - 1]?.tag }));
          return [await queuety.chain(items(links)).catch(ChainCatch).dispatch()];
        },
      ),
  },
  rated: { weight: 1, play: (tools) => inList(tools, times(12), { handler: 'rated' }) },
  grouped: {
    weight: 3,
    play(tools) {
      const group = `group-${tools.random.between(1, 8)}`;
      return inList(
        tools,
        times(8, () => ({ ...mixed(tools.random, 0.01), group })),
        { handler: 'grouped' },
      );
    },
  },
  heavy: {
    weight: 1,
    play: (tools) =>
      together(10, () => {
        const cost = tools.random.between(1, 4);
        return single(tools, 'work', { ...mixed(tools.random, 0), ms: 25, cost }, (job) =>
          job.onQueue('heavy').costUnits(cost),
        );
      }),
  },
  cancelled: {
    weight: 1,
    async play(tools) {
      const terms = { mayBeCancelled: true };
      const plan = { ms: 500, group: `cancelled-${tools.random.between(1, 2)}` };
      const first = await single(tools, 'grouped', plan, undefined, terms);
      const [id] = first.answer;
      await single(tools, 'work', { after: tagOf(first) }, (job) => job.after(id), terms);
      await sleep(tools.random.between(0, 600));
      try {
        await tools.queuety.cancel(id);
        tools.trace('cancelled', { id });
      } catch (error) {
        if (!(error instanceof JobStatusException)) throw error;
      }
    },
  },
  batch: {
    weight: 2,
    play({ queuety, offer, random }) {
      const allowsFailures = random.chance(0.5);
      const send = async (payloads) => {
        const batch = queuety.createBatch(items(payloads, { maxAttempts: 3 }));
        if (allowsFailures) batch.allowFailures();
        return {
          batchId: await batch.onSuccess('onSuccess').onFailure('onFailure').onFinish('onFinish').dispatch(),
        };
      };
      return offer(
        times(random.between(5, 30), () => mixed(random, 0.02)),
        send,
        { allowsFailures },
      );
    },
  },
  debounce: {
    weight: 2,
    async play(tools) {
      const debounceKey = `document-${tools.serial}`;
      for (let version = 1; version <= 4; version++) {
        const terms = { debounceKey, version };
        await single(
          tools,
          'debounced',
          { ...terms, ms: 20 },
          (job) => job.debounce(debounceKey, 0.05),
          terms,
        );
        // About as long as the delay, so that updates meet jobs that are just being claimed.
        await sleep(tools.random.between(0, 120));
      }
    },
  },
  // The producers lack the handlers, so the key of `ordered` is worked out by a worker.
  ordered: {
    weight: 3,
    async play(tools) {
      const { random, queuety, dataSource, offer } = tools;
      const orderKey = `order-${tools.serial}`;
      const isByConfig = random.chance(0.3);
      const handler = isByConfig ? 'ordered' : 'work';
      const refine = (job) => (isByConfig ? job : job.orderedBy(orderKey).withPriority(random.between(0, 3)));
      const terms = { mayBeCancelled: true };
      for (let count = random.between(3, 10); count > 0; count--) {
        const plan = {
          ...mixed(random, 0.05),
          orderKey,
          timesOut: random.chance(0.1),
          releaseUntil: random.chance(0.1) ? Date.now() + 200 : 0,
        };
        if (dataSource && random.chance(0.3)) {
          const send = ([payload], note) =>
            dataSource.transaction(async (manager) => {
              const id = await refine(queuety.dispatch(handler, payload)).inTransaction(manager);
              if (random.chance(0.5)) return [id];
              note('rolled-back');
              throw new ChangeOfMind();
            });
          await offer([plan], send).catch(ignore(ChangeOfMind));
        } else {
          const { answer } = await single(tools, handler, plan, refine, terms);
          if (random.chance(0.1)) await queuety.cancel(answer[0]).catch(ignore(JobStatusException));
        }
      }
    },
  },
  fair: {
    weight: 3,
    play: (tools) =>
      inList(
        tools,
        times(tools.random.between(5, 40), () => mixed(tools.random, 0.01)),
        { queue: 'fair', fairBy: tools.random.chance(0.8) ? tools.random.between(1, 6) : undefined },
      ),
  },
  workflow: {
    weight: 4,
    async play(tools) {
      const { random, queuety, trace } = tools;
      const plan = {
        ms: random.between(0, 150),
        events: random.between(0, 3),
        childFails: random.chance(0.1) ? ALWAYS : 0,
      };
      const offer = await single(tools, 'workflow', plan);
      for (let at = 0; at < plan.events; at++) {
        await sleep(random.between(0, 150));
        const value = `${tagOf(offer)} ${at}`;
        // Its waits may have timed out, or a failover may have lost it.
        await queuety
          .send(offer.answer[0], 'go', value)
          .then(() => trace('sent', { tag: tagOf(offer), value }))
          .catch(ignore(JobStatusException))
          .catch(ignore(JobNotFoundException));
      }
    },
  },
  saga: { weight: 4, play: (tools) => together(4, () => saga(tools)) },
  loop: { weight: 3, play: (tools) => together(3, () => loop(tools)) },
  committed: { weight: 2, needsServer: true, play: (tools) => transaction(tools, true) },
  rolledBack: { weight: 1, needsServer: true, play: (tools) => transaction(tools, false) },
};

export const CHORES = {
  schedule: { play: ({ queuety }) => queuety.schedule('tick', { handler: 'tick', cron: TICK.cron }) },
  unschedule: { play: ({ queuety }) => queuety.unschedule('tick') },
  awaitReaders: { play: awaitReaders },
};
