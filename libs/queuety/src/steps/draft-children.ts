import { InvalidInputException } from '../core/exceptions.js';
import type { JobOptions } from '../core/job-options.js';
import { stepLabel } from '../core/step-outcomes.js';
import { addTags, tagsIn } from '../core/tags.js';
import type { Dispatcher } from '../dispatch/dispatcher.js';
import { setMetadata } from '../dispatch/job-draft.js';
import { ANCESTORS_ORDER } from '../handlers/resolve-job.js';
import { budgetsOf } from '../limits/demands.js';
import type { NewJob } from '../store/placing/insert-jobs.js';
import { flipPriority } from '../store/schema/job-state.js';
import { orderKeyOf } from '../store/schema/stored-options.js';

const MOST_CHILDREN = 100_000;

/** What a job hands down to its children. */
export interface Parent {
  job: { id: number; jobGroupId: number | null; rank: number };
  plan: { options: JobOptions; heldKeys?: string[] };
}

/** Checks and encodes a step's children. The function that it returns completes them, which may need the database. */
export function draftChildren(
  dispatcher: Dispatcher,
  { job, plan }: Parent,
  name: string,
  kind: 'child' | 'children',
  items: unknown,
): () => Promise<NewJob[]> {
  const { options } = plan;
  const label = stepLabel(name);
  const refuse = (reason: string): never => {
    throw new InvalidInputException(`In ${label}, ${reason}`);
  };
  if (Array.isArray(items) && items.length > MOST_CHILDREN)
    refuse('there are more than 100,000 children. Divide them among several calls.');
  const drafts =
    kind === 'child'
      ? [dispatcher.drafts.ofItem(items, label)]
      : dispatcher.drafts.ofItems(items, label, undefined);
  const sharedBudgets = budgetsOf(job, options);
  const heldOrders = [...(options.heldOrders ?? []), ...(options.orderKey ? [options.orderKey] : [])];
  const heldKeys = [...(options.heldKeys ?? []), ...(plan.heldKeys ?? [])];
  const tags = tagsIn(options);
  for (const draft of drafts) {
    if (draft.uniqueKey) refuse('a child cannot be unique: its parent needs a result from each.');
    setMetadata(draft, options.metadata);
    draft.priority ??= flipPriority(job.rank);
    addTags(draft.options, tags, label);
    if (options.fairKey) draft.options.parentFairKey = options.fairKey;
    if (heldKeys.length > 0) draft.options.heldKeys = heldKeys;
    if (heldOrders.length > 0) draft.options.heldOrders = heldOrders;
    if (sharedBudgets.length > 0) draft.options.sharedBudgets = sharedBudgets;
  }
  return async () => {
    const complete = await dispatcher.completer();
    await dispatcher.drafts.validateAll(drafts, label);
    const jobs = drafts.map((draft) => complete(draft));
    if (jobs.some((child) => heldOrders.includes(orderKeyOf(child)!))) refuse(ANCESTORS_ORDER);
    return jobs;
  };
}
