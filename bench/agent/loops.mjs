// The tasks of an agent that runs a job which restarts itself. Only Queuety has them.
import assert from 'node:assert/strict';
import { range } from '../statistics.mjs';
import { now } from '../time.mjs';

/** The number and the start time of each round since this process was last asked. */
const starts = [];

async function takeRound({ round, rounds }, _step, context) {
  starts.push({ round, at: now() });
  // The run after the last round only stops that round's clock.
  if (round === rounds) return;
  const next = await context.step('count', async () => round + 1);
  return context.restart({ round: next, rounds });
}

export async function startLooper({ url, concurrency }, product) {
  await product.work(url, takeRound, { concurrency });
}

export const countRounds = () => starts.length;

/** Returns each round's time, from its handler's first line to that of the next round. */
export function takeRoundTimes({ rounds }) {
  const taken = starts.splice(0);
  assert.deepEqual(
    taken.map(({ round }) => round),
    range(rounds + 1),
    'A round was left out, or ran more than once.',
  );
  return range(rounds).map((round) => taken[round + 1].at - taken[round].at);
}
