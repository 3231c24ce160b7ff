// What a process that waits for jobs costs the database while nothing happens, beside one idle worker.
import { setTimeout as sleep } from 'node:timers/promises';
import { processorPercent } from '../lab/proc.mjs';
import { now, perSecond } from '../time.mjs';
import { MARIADB, POSTGRES } from './contenders.mjs';
import { CORE, targets, variantOf } from './figures.mjs';
import { WORKER_SETTINGS } from './fleet.mjs';

const OURS = [POSTGRES, MARIADB];
const QUIET_MS = 45_000;
const SERVER_WATCH_MS = 30_000;
const STATEMENTS_WATCH_MS = 10_000;

/** Linux counts the time of a process that has ended in two numbers, each in ticks of 10 ms. */
const SERVER_RESOLUTION = (100 * 20) / SERVER_WATCH_MS;
/** Each of the two counts that are compared can be off by a statement at the edge of the watch. */
const STATEMENTS_RESOLUTION = perSecond(2, STATEMENTS_WATCH_MS);

const WORKER = 'one idle worker';
const WAITERS = {
  'waiting for one result': { kind: 'result', count: 1 },
  'waiting for 1,000 results': { kind: 'result', count: 1000 },
  'reading one stream': { kind: 'stream', count: 1 },
  'reading 1,000 streams': { kind: 'stream', count: 1000 },
};

/** The meters read a whole server. With a server for each process, all can be watched in the same seconds. */
async function startAlone(lab, variant) {
  const [{ ask }, database, waits] = [lab.agent(), await lab.databaseOnOwnServer(), WAITERS[variant]];
  await ask(waits ? 'startWaiting' : 'startWorker', { url: database.url, ...(waits ?? WORKER_SETTINGS) });
  await database.settle();
  return { variant, database, end: () => waits && ask('endWaiting', waits) };
}

async function serverPercent({ serverPids }, ms) {
  const read = processorPercent(serverPids);
  await sleep(ms);
  return read();
}

async function statementRate({ startCountingStatements, countStatements }, ms) {
  await startCountingStatements?.();
  const [before, began] = [await countStatements(), now()];
  await sleep(ms);
  return perSecond((await countStatements()) - before, now() - began);
}

async function run(lab) {
  const processes = [];
  for (const variant of [WORKER, ...Object.keys(WAITERS)]) processes.push(await startAlone(lab, variant));
  const watchAll = async (meter, ms) =>
    Object.fromEntries(
      await Promise.all(
        processes.map(async ({ variant, database }) => [variant, await meter(database, lab.scaled(ms))]),
      ),
    );
  await sleep(lab.scaled(QUIET_MS));
  // PostgreSQL counts statements by logging them, which takes processor time, so the count comes second.
  const server = await watchAll(serverPercent, SERVER_WATCH_MS);
  const statements = await watchAll(statementRate, STATEMENTS_WATCH_MS);
  await Promise.all(processes.map(({ end }) => end()));
  return { 'waiting-server': server, 'waiting-statements': statements };
}

const noMoreThanTheWorker = (resolution) =>
  OURS.flatMap((ours) =>
    targets(
      Object.keys(WAITERS).map((variant) => variantOf(ours, variant)),
      { atMost: 1, plus: resolution },
      [variantOf(ours, WORKER)],
    ),
  );

export const WAITING = {
  name: 'waiting',
  group: 'workflows',
  contenders: OURS,
  rounds: 1,
  figures: {
    'waiting-server': {
      title: 'Server, after 45 s of quiet',
      ...CORE,
      targets: noMoreThanTheWorker(SERVER_RESOLUTION),
    },
    'waiting-statements': {
      title: 'Statements, after 45 s of quiet',
      unit: 'statements/s',
      better: 'lower',
      targets: noMoreThanTheWorker(STATEMENTS_RESOLUTION),
    },
  },
  run,
};
