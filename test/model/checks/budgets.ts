import { ancestorsOf, groupBy, type History, type Job, nameOf, type Run } from '../history.js';
import { costOf, demandsOf } from '../workload/catalog.js';
import type { World } from '../world.js';

/** The `maxCostUnits` that a job spends from: that of its chain or batch, or of the first job of its family. */
function budgetOf(job: Job): { owner: unknown; max: number } | undefined {
  const root = ancestorsOf(job).at(-1) ?? job;
  const { group, options } = root.spec;
  if (group?.maxCostUnits) return { owner: group, max: group.maxCostUnits };
  return options.maxCostUnits ? { owner: root, max: options.maxCostUnits } : undefined;
}

/** A run surely spends if its job is not yet under way or it works on a step, unless it is released or cut off. */
function surelySpends({ process, spec, outcome, hasWorkedOnStep }: Run, at: number) {
  if (outcome !== 'returned' && outcome !== 'threw' && outcome !== 'waits') return false;
  const isHandedBack = outcome === 'waits' && process.state !== 'running';
  return !isHandedBack && (at === 0 || spec.calls.length === 0 || hasWorkedOnStep);
}

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

/** No chain, batch or family spends more than its `maxCostUnits`. */
export function checkBudgets({ history }: World) {
  for (const jobs of groupBy(history.jobs.values(), (job) => budgetOf(job)?.owner)) {
    const { max } = budgetOf(jobs[0])!;
    const spent = sum(jobs.map(({ runs, spec }) => runs.filter(surelySpends).length * costOf(spec)));
    history.expect(spent <= max, `${jobs.map(nameOf)} spent ${spent} of maxCostUnits ${max}.`);
  }
}

/** Whether the job costs more than a whole limit, or its budget may have had too little left for it. */
export function mayOverspend(history: History, job: Job) {
  const { spec, record } = job;
  if (demandsOf(spec, record!.queue).some(({ units, max }) => units > max)) return true;
  const budget = budgetOf(job);
  if (!budget) return false;
  const members = [...history.jobs.values()].filter((each) => budgetOf(each)?.owner === budget.owner);
  // A job that is claimed has paid, also if a crash or an operator then keeps it from starting.
  const unstarted = (each: Job) =>
    history.crashes.length + history.steeringsOf(each, 'cancel', 'bury', 'delete').length;
  const mostSpent = sum(members.map((each) => (each.runs.length + unstarted(each)) * costOf(each.spec)));
  return mostSpent + costOf(spec) > budget.max;
}
