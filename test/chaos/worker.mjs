// A worker process. Its handlers do as their payloads say, and write down what they did.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queuety, QueuetyHandler, QueuetyModule, runWorker, Timeout } from 'queuety';
import { loopHandler } from './loop.mjs';
import { sagaHandler } from './saga.mjs';
import { GROUP_LIMIT, HEAVY_BUDGET, RATE, SHUTDOWN_MS, SLOTS, STALE_MS } from './settings.mjs';
import { shardsOf } from './shards.mjs';
import { openTrace } from './trace.mjs';
import { workflowHandler } from './workflow.mjs';

const trace = openTrace(process.env.CHAOS_FOLDER);
const SHARDS = shardsOf(process.env);
/** Long enough for a fault to fall between a burial and the end of its hook. */
const HOOK_MS = 100;
/** A run goes on for this long after its timeout. The next job in its order must wait for that too. */
const LINGER_MS = 50;
let runs = 0;
/** The handlers that are under way. One that has been aborted may have lost its slot. */
const running = new Set();

const outlasts = ({ payload, attempt }) => payload?.timesOut && attempt === 1;

/** Only a run that is meant to time out has a short timeout, or a frozen worker would fail others too. */
const shortTimeout = {
  handle: (context, next) =>
    outlasts(context) ? new Timeout({ seconds: 0.2 }).handle(context, next) : next(),
};

const countRunning = {
  async handle(context, next) {
    // The jobs of a bulk call share a slot, and an undo takes no job's slot.
    if (context.name !== 'crowd' && !context.isUndoing) running.add(context);
    try {
      return await next();
    } finally {
      running.delete(context);
    }
  },
};

class NeighbourHandler {
  async handle(_payload, { shard }) {
    if (shard !== SHARDS.neighbour) trace('surprise', { scenario: 'neighbour', error: `the shard ${shard}` });
    const run = `${process.pid}:${++runs}`;
    trace('neighbour-start', { run, running: [...running].filter(({ signal }) => !signal.aborted).length });
    await sleep(5);
    return run;
  }
}
QueuetyHandler('neighbour')(NeighbourHandler);

async function perform(payload, context) {
  const { id, attempt, release } = context;
  const { ms, fails = 0, releaseUntil = 0, version } = payload ?? {};
  const run = `${process.pid}:${++runs}`;
  trace('start', { run, id, attempt, version });
  if (outlasts(context)) await once(context.signal, 'abort').then(() => sleep(LINGER_MS));
  else if (ms) await sleep(ms);
  const outcome =
    outlasts(context) || attempt <= fails ? 'threw' : Date.now() < releaseUntil ? 'released' : 'returned';
  trace('end', { run, outcome });
  if (outcome === 'threw') throw new Error('This attempt was meant to fail.');
  if (outcome === 'released') release(0.1);
  // The stored result then shows which run settled the job.
  return run;
}

function handler(name, config) {
  class ChaosHandler {
    handle(payload, context) {
      return perform(payload, context);
    }

    handleBulk(jobs) {
      const performOne = (job) =>
        perform(job.payload, job).then(
          (run) => job.complete(run),
          (error) => job.fail(error),
        );
      return Promise.all(jobs.map(performOne));
    }

    async failed(_error, payload) {
      await sleep(HOOK_MS);
      trace('failed-hook', { tag: payload?.tag });
    }
  }
  QueuetyHandler(name, { maxAttempts: 5, backoff: [0, 0.05, 0.2], ...config })(ChaosHandler);
  return ChaosHandler;
}

class ChainCatch {
  async handle(job) {
    await sleep(HOOK_MS);
    trace('catch-hook', { tag: job.payload.tag });
  }
}

function traceSettlements(queuety) {
  queuety.shard(SHARDS.underTest).events$.subscribe(({ type, id, attempt }) => {
    if (type === 'completed' || type === 'buried') trace('settled', { id, attempt, as: type });
  });
  return { onApplicationBootstrap: () => process.send('ready') };
}

/** Tells the suite whenever this worker takes or keeps the turn to watch, so that faults can be aimed at the watcher. */
function reportTurns(engine) {
  const { store } = engine.shard(SHARDS.underTest);
  const open = store.driver.bind(store);
  store.driver = async () => {
    const driver = await open();
    if (!driver.watchTurns || Object.hasOwn(driver, 'watchTurns')) return driver;
    const makeTurns = driver.watchTurns.bind(driver);
    driver.watchTurns = (byLease) => {
      const turns = makeTurns(byLease);
      const take = turns.take.bind(turns);
      turns.take = async (...args) => {
        const turn = await take(...args);
        if (turn === 'mine') process.send('watching');
        return turn;
      };
      return turns;
    };
    return driver;
  };
}

// Ends with the suite, should that be killed. The channel alone must not keep the process alive.
process.on('disconnect', () => process.exit(1));
process.channel.unref();

await runWorker(
  {
    module: class ChaosWorker {},
    imports: [
      QueuetyModule.forRoot({
        ...SHARDS.options,
        middleware: [countRunning, shortTimeout],
        staleTimeout: STALE_MS / 1000,
        budgets: { queues: { heavy: HEAVY_BUDGET } },
      }),
    ],
    providers: [
      ...['quick', 'work', 'debounced', 'tick', 'onSuccess', 'onFailure', 'onFinish'].map((name) =>
        handler(name),
      ),
      handler('rated', { rateLimit: [RATE.max, RATE.windowMs / 1000] }),
      handler('grouped', { concurrencyGroup: ({ group }) => group, concurrencyLimit: GROUP_LIMIT }),
      handler('ordered', { orderedBy: ({ orderKey }) => orderKey }),
      handler('crowd', { bulk: { size: 20, wait: '100ms', by: ({ crowd }) => crowd } }),
      workflowHandler(trace),
      sagaHandler(trace),
      loopHandler(trace),
      NeighbourHandler,
      ChainCatch,
      { provide: 'turns', inject: [Symbol.for('queuety.engine')], useFactory: reportTurns },
      { provide: 'settlements', inject: [Queuety], useFactory: traceSettlements },
    ],
  },
  { concurrency: SLOTS, shutdownTimeout: SHUTDOWN_MS / 1000 },
);
