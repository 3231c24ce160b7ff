import * as batches from './checks/batches.mjs';
import * as dispatches from './checks/dispatches.mjs';
import * as limits from './checks/limits.mjs';
import * as loops from './checks/loops.mjs';
import * as processes from './checks/processes.mjs';
import * as runs from './checks/runs.mjs';
import * as shards from './checks/shards.mjs';
import * as streams from './checks/streams.mjs';
import * as undos from './checks/undos.mjs';
import * as workflows from './checks/workflows.mjs';
import { groupBy, lossesOf, repeatsOf } from './history.mjs';

const CHECKS = {
  ...dispatches,
  ...runs,
  ...limits,
  ...batches,
  ...workflows,
  ...undos,
  ...loops,
  ...streams,
  ...shards,
  ...processes,
};
const EXAMPLES = 5;

const line = (label, value) => console.log(`${label.padEnd(48)}${String(value).padStart(8)}`);

function tally(title, items, keyOf) {
  line(title, items.length);
  const groups = groupBy(items, keyOf);
  for (const key of [...groups.keys()].sort()) line(`  ${key}`, groups.get(key).length);
}

function fateOf({ acknowledged, isRolledBack, jobs }) {
  if (acknowledged) return 'acknowledged';
  if (isRolledBack) return 'rolled back';
  return jobs.length > 0 ? 'not acknowledged, yet stored' : 'not acknowledged, not stored';
}

/** These put fencing to the test. */
function fencedRunsOf(job) {
  return lossesOf(job).flatMap((loss) =>
    job.runs.filter(
      ({ attempt, outcome, exitedAt }) => attempt === loss.attempt && outcome && exitedAt > loss.at,
    ),
  );
}

/** Shows that a run has reached each way in which a job comes to be undone. */
function tallyUndone({ jobs, steps }) {
  const waited = new Set(steps.filter(({ name }) => name === 'approval').map(({ id }) => id));
  tally(
    'Jobs that were undone',
    jobs.filter(({ undo }) => undo === 'done'),
    ({ id, payload: { ending } }) =>
      ending === 'buried' ? ending : `${ending} ${waited.has(id) ? 'while waiting' : 'among its steps'}`,
  );
}

/** Prints the summary, and gives the number of violations. */
export function judge(history) {
  const { jobs, offers, records } = history;
  tally('Dispatches', offers, fateOf);
  tally('Jobs', jobs, ({ state }) => (state === 'blocked' ? 'pending behind a buried job' : state));
  tally('Faults', records('fault'), ({ kind }) => kind);
  tally('Records undone by the lagging replica', history.undone, ({ type }) => type);
  if (history.neighbour) line("The neighbour's jobs", history.neighbour.jobs.length);
  line('Runs', history.runs.length);
  line('Workflows', jobs.filter(({ handler }) => handler === 'workflow').length);
  tallyUndone(history);
  line('Runs of undos', records('undo').length);
  line('Runs of rounds in loops', records('round').length);
  line('Chunks stored', [...history.chunks.values()].flat().length);
  line('Chunks read', records('read').length);
  line(
    'Chunks lost by the lagging replica',
    jobs.flatMap(({ payload }) => history.lostChunksOf(payload.tag)).length,
  );
  tally('Attempts lost with a worker', jobs.flatMap(lossesOf), ({ message }) =>
    message.includes('died') ? 'killed or disconnected' : 'silent',
  );
  line('Runs that a returning worker had lost', jobs.flatMap(fencedRunsOf).length);
  line('Repeated runs', jobs.flatMap(repeatsOf).length);

  const findings = Object.entries(CHECKS).map(([name, check]) => [name, [...check(history)]]);
  const total = findings.reduce((sum, [, violations]) => sum + violations.length, 0);
  line('Violations', total);
  for (const [name, violations] of findings) {
    line(`  ${name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)}`, violations.length);
    for (const violation of violations.slice(0, EXAMPLES)) console.log(`      ${violation}`);
  }
  return total;
}
