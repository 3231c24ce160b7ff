// Each fault names its target and says what it does to it. The checks read `effect` from the trace.
import { setTimeout as sleep } from 'node:timers/promises';
import { STALE_MS } from './settings.mjs';
import { readHeartbeats } from './tables.mjs';

/** Silence does not count during an outage, so it can take much longer than `staleTimeout` to lose a worker. */
const LONGEST_ABSENCE_MS = 75_000;

const briefly = ({ random }) => sleep(random.between(200, 2500));
const nearStaleTimeout = ({ random }) => sleep(random.between(STALE_MS - 4000, STALE_MS + 2000));

async function untilGivenUp({ database, target }) {
  const deadline = Date.now() + LONGEST_ABSENCE_MS;
  await sleep(STALE_MS);
  while (Date.now() < deadline) {
    const workers = await readHeartbeats(database);
    if (workers?.every(({ pid }) => pid !== target.child.pid)) return;
    // Frozen with the write lock, it has stopped all the others too.
    if (!database.isServer && workers?.every(({ at }) => at < Date.now() - STALE_MS)) return;
    await sleep(500);
  }
}

const ending = (signal) => ({
  effect: signal,
  cause: ({ fleet, target }) => fleet.end(target, signal),
});

const freeze = (wait) => ({
  effect: 'silent',
  async cause(scene) {
    const { database, target } = scene;
    target.child.kill('SIGSTOP');
    const frozenAt = Date.now();
    await wait(scene);
    const workers = database.isServer ? undefined : await readHeartbeats(database);
    target.child.kill('SIGCONT');
    return { heldWriteLock: workers?.every(({ at }) => at <= frozenAt) };
  },
});

const stall = (wait) => ({
  effect: 'silent',
  needsServer: true,
  async cause(scene) {
    scene.target.proxy.stall();
    await wait(scene);
    scene.target.proxy.resume();
  },
});

const disconnect = (wait) => ({
  effect: 'disconnected',
  needsServer: true,
  async cause(scene) {
    scene.target.proxy.refuse();
    scene.target.proxy.cut();
    await wait?.(scene);
    scene.target.proxy.accept();
  },
});

/** Gives false if no such statement came, and so nothing happened. */
const dropReply = (pattern) => ({
  effect: 'none',
  needsServer: true,
  cause: ({ target }) => Promise.race([target.proxy.dropNextCommitReply(pattern), sleep(3000, false)]),
});

const outage = (cause) => ({ on: 'server', weight: 1, effect: 'outage', needsServer: true, cause });

export const FAILOVER = 'server failed over to a caught-up replica';

export const FAULTS = {
  'worker killed': { on: 'worker', weight: 3, ...ending('SIGKILL') },
  'worker sent SIGTERM': { on: 'worker', weight: 1, ...ending('SIGTERM') },
  'worker frozen briefly': { on: 'worker', weight: 3, ...freeze(briefly) },
  'worker frozen for about staleTimeout': { on: 'worker', weight: 1, ...freeze(nearStaleTimeout) },
  'worker frozen past staleTimeout': { on: 'worker', weight: 1, ...freeze(untilGivenUp) },
  'watcher killed': { on: 'watcher', weight: 2, needsServer: true, ...ending('SIGKILL') },
  'watcher frozen briefly': { on: 'watcher', weight: 2, needsServer: true, ...freeze(briefly) },
  'watcher frozen past staleTimeout': {
    on: 'watcher',
    weight: 1,
    needsServer: true,
    ...freeze(untilGivenUp),
  },
  'worker link cut': { on: 'worker', weight: 2, ...disconnect() },
  'worker link refused briefly': { on: 'worker', weight: 1, ...disconnect(briefly) },
  'worker link refused for about staleTimeout': { on: 'worker', weight: 1, ...disconnect(nearStaleTimeout) },
  'worker link stalled briefly': { on: 'worker', weight: 1, ...stall(briefly) },
  'worker link stalled past staleTimeout': { on: 'worker', weight: 1, ...stall(untilGivenUp) },
  'worker COMMIT reply dropped': { on: 'worker', weight: 3, ...dropReply() },
  'producer killed': { on: 'producer', weight: 1, ...ending('SIGKILL') },
  'producer link cut': { on: 'producer', weight: 1, ...disconnect() },
  'producer link stalled briefly': { on: 'producer', weight: 1, ...stall(briefly) },
  'producer COMMIT reply dropped': { on: 'producer', weight: 1, ...dropReply() },
  'producer INSERT reply dropped': {
    on: 'producer',
    weight: 1,
    ...dropReply(/^.{5,7}\s*INSERT|RETURNING id/s),
  },
  'server crashed': outage(async ({ database }) => {
    await database.primary.crash();
    await database.primary.start();
  }),
  'server read-only': outage(async ({ database, random }) => {
    await database.primary.setReadOnly(true);
    await sleep(random.chance(0.4) ? STALE_MS + 1000 : random.between(500, 4000));
    await database.primary.setReadOnly(false);
  }),
  // It is never drawn. The storm causes it once.
  [FAILOVER]: {
    ...outage(({ database }) => {
      const { primary, replica } = database;
      return database.failOver(async () => {
        await replica.catchUpWith(primary);
        await replica.stopFollowing();
        await primary.follow(replica);
      });
    }),
    weight: 0,
  },
};
