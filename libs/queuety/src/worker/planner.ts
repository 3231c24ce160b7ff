import { type Demand, overspending } from '../core/demand.js';
import {
  BudgetExceededException,
  InvalidInputException,
  UnrecoverableException,
} from '../core/exceptions.js';
import type { MiddlewareEntry } from '../core/job-middleware.js';
import type { JobOptions } from '../core/job-options.js';
import type { Log } from '../core/log.js';
import { decodePayload } from '../core/payload.js';
import { printable } from '../core/printable.js';
import type { Settings } from '../core/settings.js';
import { applySchema, type ParsedPayload } from '../handlers/apply-schema.js';
import type { Definition, JobData } from '../handlers/definition.js';
import type { Registry } from '../handlers/registry.js';
import { type ResolvedSettings, resolveSettings } from '../handlers/resolve-settings.js';
import type { ClassSettings } from '../handlers/job-instance.js';
import {
  budgetDemand,
  budgetsOf,
  exclusiveDemand,
  groupDemand,
  keyFor,
  merged,
  optionalKeyFor,
  ownGroupOf,
  rateDemands,
  spendingDemand,
  type Subject,
  throttleDemand,
} from '../limits/demands.js';
import { DEMAND, type LimitMiddleware } from '../middleware/limit-middleware.js';
import { checkMiddleware } from '../middleware/pipeline.js';
import type { PlainJobs } from '../store/claim/complete-and-claim.js';
import type { FetchedJob } from '../store/claim/fetched-job.js';
import type { Amendment } from '../store/jobs/amend-jobs.js';
import type { Outcome } from '../store/jobs/end-attempts.js';
import { fieldsOf } from '../store/jobs/stored-json.js';
import { isUnderWay } from '../store/jobs/under-way.js';
import type { Controls } from '../store/limits/controls.js';
import { permitsOf } from '../store/limits/permits.js';
import { turnDemand } from '../store/limits/turns.js';
import { State } from '../store/schema/job-state.js';
import { amendmentOf } from './amendment.js';

/** How one job is to be run, from its row, its handler's config and the module's options. */
export interface JobPlan extends JobData, ParsedPayload, Omit<ResolvedSettings, 'queue'> {
  definition: Definition;
  demands: readonly Demand[];
  /** Set if the job takes turns. It is empty for one that has no key. */
  fairKey?: string;
  /** The limit keys of what the job keeps while it is under way. */
  heldKeys?: string[];
  /** Must be stored before the job can run. */
  amendment?: Amendment;
  /** The attempts that the job has used once it is claimed, if that is not simply one more. */
  attempts?: number;
  /** The job is claimed only to be sent on like this. It does not run. */
  diversion?: Outcome;
  /** Planning failed. That is the job's failure and nobody else's, so it is claimed to record it. */
  fault?: { thrown: unknown };
  /** The job can never fit under this limit. */
  oversize?: Demand;
}

const NO_OPTIONS: JobOptions = Object.freeze({});
const NO_DEMANDS: readonly Demand[] = [];

export function decodeOptions(text: string | null): JobOptions {
  try {
    return text === null ? NO_OPTIONS : (fieldsOf(JSON.parse(text)) as JobOptions);
  } catch {
    throw new UnrecoverableException(
      "The job's stored settings cannot be read back: they are not valid JSON.",
    );
  }
}

export function exceeded(demand: Demand): BudgetExceededException {
  if (demand.kind === 'spending') return overspending(demand);
  const { label, units, max } = demand;
  return new BudgetExceededException(
    `Its cost of ${units} can never fit in the limit of ${max} on ${label}.`,
  );
}

/**
 * A job that got under way without its overlap key, before a deploy added the key or under release 0.2.0, takes the key
 * only while it runs. It may have children that need the same key, and they would wait for it for ever. A job that is
 * retried by hand has given its keys up, and takes them back for good.
 */
function withKeysFor(job: FetchedJob, demands: Demand[]): Demand[] {
  if (!isUnderWay(job) || job.lastChance !== 0) return demands;
  return demands.map((demand) => (demand.charge === 'until-end' ? { ...demand, charge: 'running' } : demand));
}

function refuseAncestorsKeys(demands: readonly Demand[], { heldKeys }: JobOptions): void {
  const taken = heldKeys && demands.find(({ limitKey }) => heldKeys.includes(limitKey));
  if (!taken) return;
  throw new UnrecoverableException(
    `This child needs the key "${printable(taken.label)}", which an ancestor keeps until it ends, so each would wait ` +
      'for the other. Give the child another WithoutOverlapping key, or none.',
  );
}

export class Planner {
  private readonly warned = new Set<string>();

  constructor(
    private readonly registry: Registry,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  plan(job: FetchedJob, controls: Controls): JobPlan {
    const definition = this.registry.get(job.handler)!;
    let options = NO_OPTIONS;
    let payload: unknown;
    let parsing: ParsedPayload['parsing'];
    try {
      options = decodeOptions(job.options);
      payload = decodePayload(job.payload!);
      const jobClass = options.byName && definition.settingsByName?.(payload);
      const plan = this.unlimitedPlan(job, definition, options, payload, jobClass);
      // Only the decoded payload is kept, unless a child process needs the text.
      if (!plan.isolate) job.payload = '';
      if (plan.diversion) return plan;
      if (definition.config.schema)
        ({ payload, parsing } = Object.assign(plan, applySchema(definition, payload, job.firstPayload)));
      plan.amendment = amendmentOf(job, options, plan);
      if (plan.amendment) return plan;
      const needed = this.demandsOf(job, plan, controls);
      refuseAncestorsKeys(needed, options);
      const kept = permitsOf([job]);
      const demands = needed.filter(({ limitKey }) => !kept.some((permit) => permit.limitKey === limitKey));
      plan.heldKeys = [...kept, ...demands].flatMap(({ charge, limitKey }) =>
        charge === 'until-end' ? limitKey : [],
      );
      // A job that only an operator's number is too low for waits until that is raised.
      plan.oversize = demands.find(
        ({ units, max, target }) => units > Math.max(max, controls.overrides.get(target!) ?? 0),
      );
      if (plan.oversize) return plan;
      for (const demand of demands) demand.max = controls.overrides.get(demand.target!) ?? demand.max;
      const fairBy = plan.fairBy ?? options.parentFairKey;
      if (fairBy !== undefined && job.state !== State.Processing) {
        plan.fairKey = optionalKeyFor(fairBy, payload, 'fairBy') || (options.parentFairKey ?? '');
        demands.push(turnDemand(job.queue));
      }
      plan.demands = demands;
      return plan;
    } catch (thrown) {
      return { ...this.unlimitedPlan(job, definition, options, payload), parsing, fault: { thrown } };
    }
  }

  /** Returns a plan that buries the job without running any of its code, if working out its limits kills workers. */
  planBurialIfDeadly(job: FetchedJob): JobPlan | undefined {
    const plan = this.unlimitedPlan(job, this.registry.get(job.handler)!, NO_OPTIONS, undefined);
    // The first loss is shared by every job that the worker had leased, so it proves nothing.
    if (job.planLosses < Math.max(plan.maxAttempts - job.attempts, 2)) return undefined;
    const message =
      "Its worker died each time that it worked out the job's limits, in middleware() or a key function.";
    const error = { name: 'WorkerLostException', message, stack: null };
    return {
      ...plan,
      attempts: Math.max(plan.maxAttempts, job.attempts),
      diversion: { kind: 'failed', error },
    };
  }

  /** The attempts that this app's config gives each handler's jobs, where it does. */
  get attemptsByHandler(): Map<string, number> {
    const counts = this.registry.all.map(({ name, config }) => [
      name,
      config.maxAttempts ?? this.settings.maxAttempts,
    ]);
    return new Map(counts.filter((entry): entry is [string, number] => entry[1] !== undefined));
  }

  /** The handlers whose jobs may have limits without a word of it on their rows. */
  limitedHandlers({ rates }: Controls): string[] {
    const isLimit = (entry: MiddlewareEntry): boolean =>
      DEMAND in (typeof entry === 'function' ? entry.prototype : entry);
    const isAllLimited = this.settings.middleware.some(isLimit);
    return this.registry.all
      .filter(
        ({ name, config, previewMiddleware }) =>
          isAllLimited ||
          rates.has(name) ||
          (previewMiddleware ?? config.rateLimit ?? config.concurrencyGroup ?? config.concurrencyLimit) !==
            undefined,
      )
      .map(({ name }) => name);
  }

  plainJobs(controls: Controls): Omit<PlainJobs, 'needSpareAttempt'> {
    const limited = new Set([...this.limitedHandlers(controls), ...controls.throttled.keys()]);
    const having = (key: keyof Definition['config']): string[] =>
      this.registry.all.flatMap(({ name, config }) => (config[key] === undefined ? [] : name));
    for (const name of having('fairBy')) limited.add(name);
    return {
      handlers: this.registry.names.filter((name) => !limited.has(name)),
      ordered: having('orderedBy'),
      expiring: having('expiresIn'),
      exceptQueues: [...this.settings.queueBudgets.keys()],
    };
  }

  private warnOfLoneLimit(handler: string): void {
    if (this.warned.has(handler)) return;
    this.warned.add(handler);
    this.log.warn(
      `${printable(handler)} has a concurrencyLimit but no concurrencyGroup, so the limit is ignored.`,
    );
  }

  private unlimitedPlan(
    job: FetchedJob,
    definition: Definition,
    options: JobOptions,
    payload: unknown,
    jobClass?: ClassSettings,
  ): JobPlan {
    const plan = resolveSettings({
      chosen: {
        queue: job.queueGuessed ? undefined : job.queue,
        maxAttempts: job.attemptsPinned ? job.maxAttempts : undefined,
        options,
      },
      jobClass,
      config: definition.config,
      module: this.settings,
      fallbackAttempts: job.maxAttempts,
    }) as JobPlan;
    plan.queue ??= job.queue;
    plan.definition = definition;
    plan.payload = payload;
    plan.demands = NO_DEMANDS;
    // On the guessed queue it would escape the pause and the budget of its own.
    if (plan.queue !== job.queue) plan.diversion = { kind: 'unstarted', queue: plan.queue };
    if (job.isStopped) plan.diversion = { kind: 'unstarted' };
    return plan;
  }

  /** The narrowest limits come first, since a wait list stands at the first one that stops it. */
  private demandsOf(job: FetchedJob, plan: JobPlan, controls: Controls): Demand[] {
    const { options, costUnits, payload, definition } = plan;
    const { config } = definition;
    const subject: Subject = { handler: job.handler, payload, costUnits };
    const demands: Demand[] = [];

    // Side by side, an older payload could be the last to finish.
    if (options.debounced) demands.push(exclusiveDemand('debounce', `${job.handler} ${job.uniqueKey}`));
    const { concurrencyLimit: limit } = plan;
    // A job class may set its group for each job, so a limit that is only its property needs a group.
    const hasOwnGroup = limit && (config.concurrencyLimit ?? !definition.settingsByName);
    const key = plan.concurrencyGroup ?? (hasOwnGroup ? ownGroupOf(job.handler) : undefined);
    if (key !== undefined) {
      const group = keyFor(key, subject, 'concurrencyGroup');
      const budget = this.settings.groupBudgets.get(group);
      demands.push(groupDemand(group, limit));
      if (budget) demands.push(budgetDemand('group', group, costUnits, budget));
    } else if (limit) {
      this.warnOfLoneLimit(job.handler);
    }
    if (options.serialSchedule) demands.push(exclusiveDemand('schedule', options.serialSchedule));
    if (definition.previewMiddleware) {
      const listed = checkMiddleware(
        definition.previewMiddleware(plan),
        `${definition.type.name}.middleware()`,
      );
      demands.push(...withKeysFor(job, this.limitsIn(listed, subject)));
    }
    if (config.rateLimit) demands.push(...rateDemands(config.rateLimit, subject));
    if (options.rates) for (const rate of options.rates) demands.push(...rateDemands(rate, subject));
    const registered = controls.rates.get(job.handler);
    if (registered) demands.push(...rateDemands(registered, subject));
    demands.push(...withKeysFor(job, this.limitsIn(this.settings.middleware, subject)));
    if (controls.throttled.has(job.handler)) demands.push(throttleDemand(job.handler));

    const queueBudget = this.settings.queueBudgets.get(job.queue);
    if (queueBudget) demands.push(budgetDemand('queue', job.queue, costUnits, queueBudget));
    if (options !== NO_OPTIONS) {
      const charge = isUnderWay(job) ? 'new-work' : 'attempt';
      for (const budget of budgetsOf(job, options)) demands.push(spendingDemand(budget, costUnits, charge));
    }
    return merged(demands);
  }

  private limitsIn(middleware: readonly MiddlewareEntry[], subject: Subject): Demand[] {
    const demands: Demand[] = [];
    for (const entry of middleware) {
      if (typeof entry !== 'function') {
        if (DEMAND in entry) demands.push(...(entry as LimitMiddleware)[DEMAND](subject));
      } else if (DEMAND in entry.prototype) {
        const source = this.registry.injector.ofClass(entry, this.registry.get(subject.handler)!.type);
        if (!('shared' in source)) {
          throw new InvalidInputException(
            `${entry.name} is a limit, which applies before a job has a scope. Make it a singleton.`,
          );
        }
        demands.push(...(source.shared as LimitMiddleware)[DEMAND](subject));
      }
    }
    return demands;
  }
}
