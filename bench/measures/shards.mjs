// One worker with several shards, 1 ms from its servers.
import { setTimeout as sleep } from 'node:timers/promises';
import { processorMs } from '../lab/proc.mjs';
import { range } from '../statistics.mjs';
import { now, perSecond, until } from '../time.mjs';
import { MARIADB, POSTGRES } from './contenders.mjs';
import { MIXED } from './drains.mjs';
import { CORE, JOB_RATE, targets, variantOf } from './figures.mjs';

const OURS = [POSTGRES, MARIADB];
const SCHEMAS = 50;
const WARM_UP_MS = 500;
const IDLE = { afterMs: 11_000, forMs: 5000 };
/** The signal for the link to the other shard's server. */
const OUTAGES = { 'beside a shard that is down': 'SIGKILL', 'beside a shard that hangs': 'SIGSTOP' };

/** Returns the rate at which the jobs below `count` start, from now until the last has. */
async function rateFromNow(worker, count) {
  const [began, starts] = [now(), new Map()];
  await until(
    'the jobs to start',
    async () => {
      for (const [n, at] of await worker.ask('takeStarts')) if (n < count) starts.set(n, at);
      return starts.size === count;
    },
    250,
  );
  const counted = [...starts.values()].filter((at) => at >= began);
  return perSecond(counted.length, counted.reduce((last, at) => Math.max(last, at)) - began);
}

/** With a `signal`, a second shard has a backlog too, and loses its server in mid-run. */
async function besideOutage(lab, signal) {
  const { jobs, ...settings } = MIXED;
  const [dispatcher, worker, count] = [lab.agent(), lab.agent(), lab.scaled(jobs)];
  const [near, far] = [await lab.database(), signal && (await lab.database())];
  await dispatcher.ask('connect', { url: near.url, shards: far && { far: { database: far.url } } });
  await dispatcher.ask('store', { count });
  if (far) await dispatcher.ask('store', { count, shard: 'far' });
  const [nearLink, farLink] = [await lab.link(near.url), far && (await lab.link(far.url))];
  await worker.ask('startWorker', {
    ...settings,
    url: nearLink.url,
    shards: far && { far: { database: farLink.url } },
  });
  await sleep(WARM_UP_MS);
  farLink?.child.kill(signal);
  return rateFromNow(worker, count);
}

/** The backlog is spread evenly over the schemas. Afterwards the worker is watched while it is idle. */
async function manySchemas(lab) {
  const { jobs, ...settings } = MIXED;
  const [dispatcher, worker, database] = [lab.agent(), lab.agent(), await lab.database()];
  const names = range(SCHEMAS).map((at) => `${new URL(database.url).pathname.slice(1)}_${at}`);
  const shards = Object.fromEntries(names.map((schema) => [schema, { schema }]));
  const each = lab.scaled((2 * jobs) / SCHEMAS);
  await dispatcher.ask('connect', { url: database.url, shards });
  for (const shard of names) await dispatcher.ask('store', { count: each, shard });
  process.kill(dispatcher.pid, 'SIGKILL');
  await worker.ask('startWorker', { ...settings, url: (await lab.link(database.url)).url, shards });
  await sleep(4 * WARM_UP_MS);
  const rate = await rateFromNow(worker, each * SCHEMAS);
  const connections = await database.countConnections();
  await sleep(lab.scaled(IDLE.afterMs));
  const [before, began] = [processorMs(database.serverPids), now()];
  await sleep(lab.scaled(IDLE.forMs));
  return { rate, connections, idle: (100 * (processorMs(database.serverPids) - before)) / (now() - began) };
}

const outage = {
  name: 'shards-outage',
  rounds: 2,
  figures: {
    'shards-outage': {
      title: "One shard's jobs of 5 to 45 ms",
      ...JOB_RATE,
      targets: OURS.flatMap((ours) =>
        targets(
          Object.keys(OUTAGES).map((name) => variantOf(ours, name)),
          { atLeast: 0.9 },
          [variantOf(ours, 'alone')],
        ),
      ),
    },
  },
  async run(lab) {
    const rates = {};
    for (const [name, signal] of [['alone'], ...Object.entries(OUTAGES)]) {
      rates[name] = await besideOutage(lab, signal);
      await lab.close();
    }
    return { 'shards-outage': rates };
  },
};

const schemas = {
  name: 'shards-50',
  rounds: 1,
  figures: {
    'shards-rate': { title: 'Jobs of 5 to 45 ms in 50 schemas', ...JOB_RATE },
    'shards-connections': { title: 'Connections', unit: 'connections', better: 'lower' },
    'shards-idle': { title: 'Server, idle', ...CORE },
  },
  async run(lab) {
    const { rate, connections, idle } = await manySchemas(lab);
    return { 'shards-rate': rate, 'shards-connections': connections, 'shards-idle': idle };
  },
};

export const SHARDS = [outage, schemas].map((measure) => ({ ...measure, contenders: OURS, group: 'shards' }));
