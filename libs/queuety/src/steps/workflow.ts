import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout } from 'node:timers';
import { checkName } from '../core/checks.js';
import { distinct } from '../core/collections.js';
import {
  asUnrecoverable,
  InvalidInputException,
  QueuetyException,
  RowRefusedException,
} from '../core/exceptions.js';
import { decodePayload } from '../core/payload.js';
import { decodeFailure, stepLabel } from '../core/step-outcomes.js';
import type { StepKind, Suspension } from '../core/steps.js';
import type { StepRow } from '../store/schema/entities.js';
import type { StepWrite } from '../store/steps/step-writes.js';
import { Call } from './call.js';
import { Deliveries } from './deliveries.js';
import { Failures } from './failures.js';
import { Journal } from './journal.js';
import type { StepWriter } from './step-writer.js';

/** The attempt whose handler makes the calls. */
export interface WorkflowRun {
  job: StepWrite['job'];
  signal: AbortSignal;
  suspend(suspension: Suspension): void;
}

export interface WorkflowParts {
  run: WorkflowRun;
  writer: StepWriter;
  /** Awaited once, before the run first does more than replay. If it rejects, that error ends the run. */
  beforeNewWork?: () => Promise<void>;
  /** Ends `handle`, as its caller sees it. */
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** A call that has no stored outcome, as the code that carries it out sees it. */
export interface Turn {
  stored: StepRow | undefined;
  journal: Journal;
  /** What each write of the call says. The outcome is delivered in the order in which this was asked for. */
  record(
    write: (call: Pick<StepWrite, 'job' | 'name' | 'kind' | 'callOrder' | 'finishOrder'>) => Promise<StepRow>,
    details?: Details,
  ): void;
}

interface Details {
  /** That end the wait. */
  events?: readonly string[];
  /** What the work threw. */
  original?: unknown;
  wasPassed?: boolean;
}

export type Ending = { value: unknown } | { thrown: unknown };

/** A handler that swallows every refusal and calls again would never end. */
const MOST_REFUSALS = 100;
const TRANSACTION_POLL_MS = 5;

class StepReleased extends QueuetyException {}

const inside = new AsyncLocalStorage<{ workflow: Workflow; name: string; isRunning: boolean }>();

/**
 * One run of a `handle` that makes durable calls. It ends, or is suspended, only when no step is running and the handler
 * has had every outcome. A suspended handler's promises never settle, so no `catch` or `finally` sees it.
 */
export class Workflow {
  private readonly journal: Promise<Journal>;
  private readonly deliveries = new Deliveries(() => this.review());
  private readonly failures = new Failures();
  private readonly names = new Set<string>();
  private readonly waits = new Map<Call, { row: StepRow; events: readonly string[] }>();
  private readonly openTransactions = new Set<() => boolean>();
  /** Calls that have yet to reach `deliveries`. */
  private running = 0;
  private ending: Ending | undefined;
  /** It ends the attempt, whatever the handler makes of it. */
  private fault: { error: unknown } | undefined;
  /** The steps in whose work the job was released. `undefined` stands for the rest of the handler. */
  private readonly releasers = new Set<string | undefined>();
  private mayDoNewWork: Promise<void> | undefined;
  private refusals = 0;
  private isOver = false;

  constructor(private readonly parts: WorkflowParts) {
    const { run, writer } = parts;
    this.journal = writer.read(run.job.id, run.signal).then((rows) => new Journal(rows));
    this.journal.catch(() => undefined);
    if (run.signal.aborted) this.stop(run.signal.reason);
    else run.signal.addEventListener('abort', this.onAbort);
  }

  /** `prepare` checks the call's arguments, and returns what carries it out. */
  call(
    kind: StepKind,
    given: unknown,
    prepare: (name: string) => (turn: Turn) => unknown,
    { isInTransaction = false } = {},
  ): Promise<never> {
    const call = new Call(() => this.deliveries.stir());
    if (this.isOver) {
      // Left hanging, the app's transaction would never end.
      if (isInTransaction)
        call.reject(
          new InvalidInputException('The run has ended or been suspended, so this step does not run in it.'),
        );
      return call;
    }
    try {
      if (this.fault) throw this.fault.error;
      const name = this.takeName(kind, given);
      if (!this.ending) this.failures.noteCall();
      void this.carryOut(call, kind, name, prepare(name));
    } catch (error) {
      this.refuse(call, error);
    }
    return call;
  }

  /** Runs a step's own work, from which no other call may be made. */
  async within<T>(name: string, work: () => T | PromiseLike<T>): Promise<T> {
    const step = { workflow: this, name, isRunning: true };
    try {
      return await inside.run(step, work);
    } finally {
      step.isRunning = false;
    }
  }

  /** The job is not suspended while `isOpen`, or it would leave the transaction hanging. */
  noteTransaction(isOpen: () => boolean): void {
    for (const other of this.openTransactions) if (!other()) this.openTransactions.delete(other);
    this.openTransactions.add(isOpen);
  }

  noteRelease(): void {
    this.releasers.add(this.currentStep);
  }

  /** A step whose work has released the job has not been done. */
  checkDone(name: string): void {
    if (this.releasers.has(name))
      throw new StepReleased(`The job was released in ${stepLabel(name)}, which will run again.`);
  }

  /** For when `handle` has returned or thrown. */
  end(ending: Ending): void {
    this.ending = ending;
    this.deliveries.stir();
  }

  private readonly onAbort = (): void => this.stop(this.parts.run.signal.reason);

  /** The name of the step from whose work this is called. */
  private get currentStep(): string | undefined {
    const step = inside.getStore();
    return step?.workflow === this && step.isRunning ? step.name : undefined;
  }

  private takeName(kind: StepKind, given: unknown): string {
    const name = checkName(given, `The name of a ${kind}() call`);
    const outer = this.currentStep;
    if (outer !== undefined)
      throw new InvalidInputException(
        `The call of ${stepLabel(name)} is inside ${stepLabel(outer)}, where a replay would not reach it.`,
      );
    if (this.names.has(name))
      throw new InvalidInputException(
        `The name of ${stepLabel(name)} is used twice in one run. In a loop, add the index or an id to it.`,
      );
    this.names.add(name);
    return name;
  }

  private async carryOut(
    call: Call,
    kind: StepKind,
    name: string,
    perform: (turn: Turn) => unknown,
  ): Promise<void> {
    const { job } = this.parts.run;
    this.running++;
    try {
      const journal = await this.journal;
      if (this.fault) throw this.fault.error;
      const { stored, callOrder } = journal.open(name, kind);
      if (stored && stored.outcome !== null)
        return this.deliver(call, stored.finishOrder, Promise.resolve(stored), {
          wasPassed: journal.isPassed(stored),
        });
      if (!stored || kind === 'step') await (this.mayDoNewWork ??= this.parts.beforeNewWork?.());
      const record: Turn['record'] = (write, details) => {
        const finishOrder = journal.nextFinishOrder();
        this.deliver(call, finishOrder, write({ job, name, kind, callOrder, finishOrder }), details);
      };
      await perform({ stored, journal, record });
    } catch (error) {
      this.refuse(call, error);
    } finally {
      this.running--;
      this.deliveries.stir();
    }
  }

  private deliver(
    call: Call,
    order: number,
    writing: Promise<StepRow>,
    { events = [], original, wasPassed = false }: Details = {},
  ): void {
    writing.catch(() => undefined);
    this.deliveries.add(order, async () => {
      try {
        const row = await writing;
        if (row.outcome === null) {
          if (this.fault) throw this.fault.error;
          this.waits.set(call, { row, events });
        } else if (row.status === 'completed') {
          call.resolve(decodePayload(row.outcome));
        } else {
          const error = decodeFailure(row.outcome);
          this.failures.add({ row, call, error, original, wasPassed });
          call.reject(error);
        }
      } catch (error) {
        this.refuse(call, error);
      }
    });
  }

  private refuse(call: Call, error: unknown): void {
    // No retry would fare better.
    const isMisuse = error instanceof InvalidInputException || error instanceof RowRefusedException;
    this.stop(isMisuse ? asUnrecoverable(error) : error);
    if (++this.refusals <= MOST_REFUSALS || this.currentStep !== undefined) call.reject(error);
    else this.end({ thrown: error });
  }

  private stop(error: unknown): void {
    this.fault ??= { error };
    for (const call of this.waits.keys()) call.reject(error);
    this.waits.clear();
  }

  private review(): void {
    if (this.running > 0 || this.isOver) return;
    if (this.ending) return void this.finish(this.ending);
    if (![...this.waits.keys()].some(({ isObserved }) => isObserved)) return;
    if ([...this.openTransactions].some((isOpen) => isOpen()))
      return void setTimeout(() => this.deliveries.stir(), TRANSACTION_POLL_MS);
    if (this.releasers.size > 0) return void this.finish({ value: undefined });
    this.close();
    const waits = [...this.waits.values()];
    const dueAt = Math.min(...waits.map(({ row }) => row.dueAt ?? Infinity));
    this.parts.run.suspend({
      dueAt: dueAt === Infinity ? null : dueAt,
      events: distinct(waits.flatMap(({ events }) => events)),
      jobGroupIds: waits.flatMap(({ row }) => row.jobGroupId ?? []),
    });
    this.parts.resolve(undefined);
  }

  private async finish(ending: Ending): Promise<void> {
    const { run, writer, resolve, reject } = this.parts;
    this.close();
    const { failures, fault } = this;
    const thrown = 'thrown' in ending ? ending.thrown : failures.unobserved;
    const hasFailed = fault
      ? !(fault.error instanceof StepReleased)
      : 'thrown' in ending || thrown !== undefined;
    if (hasFailed || this.releasers.size > 0) {
      const reopen = ({ row, byHandOnly }: { row: StepRow; byHandOnly: boolean }): Promise<StepRow> =>
        writer.write({ ...row, job: run.job, action: 'reopen', byHandOnly }, run.signal);
      // If this fails, the next attempt is given the stored error, and reopens the step then.
      await Promise.allSettled(failures.toReopen(thrown).map(reopen));
    }
    if (hasFailed) reject(fault ? fault.error : failures.originalOf(thrown));
    else resolve('value' in ending ? ending.value : undefined);
  }

  private close(): void {
    this.isOver = true;
    this.parts.run.signal.removeEventListener('abort', this.onAbort);
  }
}
