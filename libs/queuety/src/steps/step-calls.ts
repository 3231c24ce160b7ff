import { performance } from 'node:perf_hooks';
import { refuse, shapeOf } from '../core/checks.js';
import { checkEvents, isEventContract } from '../core/event-contract.js';
import { InvalidInputException, QueuetyException } from '../core/exceptions.js';
import { encodePayload } from '../core/payload.js';
import type { Settings } from '../core/settings.js';
import { encodeFailure, stepLabel } from '../core/step-outcomes.js';
import type { StepKind } from '../core/steps.js';
import type { Tracing } from '../core/tracing.js';
import { capture, type Captured, valueOf } from '../dispatch/captured.js';
import { checkManagerOption, type Dispatcher } from '../dispatch/dispatcher.js';
import { checkDelay } from '../dispatch/job-draft.js';
import { budgetsOf } from '../limits/demands.js';
import type { StepRow } from '../store/schema/entities.js';
import { checkClaim, isAppTransaction, recordInside } from '../store/steps/record-inside.js';
import type { Finish, Spawn, StepWrite, Wait } from '../store/steps/step-writes.js';
import { waitInTransaction } from '../transactions/app-transactions.js';
import type { AppTransaction, JoinedTransaction } from '../transactions/join-transaction.js';
import { draftChildren, type Parent } from './draft-children.js';
import { persist, type StepWriter } from './step-writer.js';
import type { Turn, WorkflowParts, WorkflowRun } from './workflow-parts.js';
import { Workflow } from './workflow.js';

/** The app in whose process the calls are made. */
export interface StepHost {
  settings: Settings;
  dispatcher: Dispatcher;
  stepWriter: StepWriter;
  tracing: Tracing | undefined;
}

export interface StepRun extends WorkflowRun {
  job: WorkflowRun['job'] & Parent['job'] & { awaits: string | null };
  plan: Parent['plan'];
}

/** A time that has passed does not wait. `(deadline - Date.now()) / 1000` is negative when a replay works it out again. */
const checkWait: typeof checkDelay = (value, label) => {
  if (typeof value === 'number') return checkDelay(value < 0 && Number.isFinite(value) ? 0 : value, label);
  if (typeof value !== 'string' || !/^\s*-[\d.]/.test(value)) return checkDelay(value, label);
  checkDelay(value.replace('-', ''), label);
  return checkDelay(0, label);
};
const checkWaitOptions = shapeOf({ event: checkEvents, timeout: checkWait });

/** A transaction whose connection has been lost is refused like one that was never open. That must not bury the job. */
async function asRetryable<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof InvalidInputException ? new QueuetyException(error.message) : error;
  }
}

/** The work's writes must not commit without their record, also if the handler swallows the error. */
function guard(transaction: JoinedTransaction | undefined, recording: Promise<StepRow>): Promise<StepRow> {
  transaction?.include({ settled: recording, isObserved: false });
  return recording;
}

/** The durable calls of one run of `handle`. */
export class StepCalls {
  readonly workflow: Workflow;

  constructor(
    private readonly host: StepHost,
    private readonly run: StepRun,
    handle: Pick<WorkflowParts, 'resolve' | 'reject' | 'context' | 'reports'>,
  ) {
    const beforeNewWork = (): Promise<void> =>
      host.stepWriter.spend(run.job, budgetsOf(run.job, run.plan.options), run.signal);
    this.workflow = new Workflow({ run, writer: host.stepWriter, beforeNewWork, ...handle });
  }

  step(given: unknown, work: unknown, options: unknown = {}): Promise<never> {
    const { dispatcher } = this.host;
    const manager = (options as { manager?: AppTransaction | null } | null)?.manager;
    const joined = capture(() =>
      manager === undefined ? dispatcher.ambientTransaction() : dispatcher.join(manager),
    );
    const prepare = (name: string) => {
      if (typeof work !== 'function')
        refuse(`The work of ${stepLabel(name)}`, 'a function', work, 'Write () => before it.');
      checkManagerOption(options, stepLabel(name));
      return (turn: Turn) =>
        this.holding(name, joined, (transaction) =>
          this.runStep(turn, name, work as () => unknown, transaction),
        );
    };
    return this.workflow.call('step', given, prepare, joined && (manager ? 'given' : 'ambient'));
  }

  sleep(given: unknown, until: unknown): Promise<never> {
    return this.suspending('sleep', given, (name) =>
      this.wait({ events: [], ...checkWait(until, `The length of ${stepLabel(name)}`) }),
    );
  }

  waitFor(given: unknown, options: unknown = {}): Promise<never> {
    return this.suspending('waitFor', isEventContract(given) ? given.name : given, (name) => {
      const { event = [name], timeout } = checkWaitOptions(options, stepLabel(name));
      return this.wait({ events: event, ...timeout });
    });
  }

  spawn(kind: 'child' | 'children', given: unknown, items: unknown): Promise<never> {
    const { host, run } = this;
    return this.suspending(kind, given, (name) => async ({ stored, journal, record }) => {
      const complete = stored ? undefined : draftChildren(host.dispatcher, run, name, kind, items);
      const jobs = complete ? await persist(complete, run.signal) : [];
      record((call) =>
        this.writeWait({ ...call, action: 'spawn', jobs, roomBytes: journal.roomBytes }, journal),
      );
    });
  }

  /** Makes a call that can suspend the job. A suspension inside a transaction would leave its connection open for good. */
  private suspending(
    kind: StepKind,
    given: unknown,
    prepare: (name: string) => (turn: Turn) => unknown,
  ): Promise<never> {
    return this.workflow.call(kind, given, (name) => {
      const perform = prepare(name);
      const { isAfterJoinedStep } = this.workflow;
      const ambient = this.host.dispatcher.ambientTransaction();
      return async (turn) => {
        if (isAfterJoinedStep || (ambient && (await this.isTransaction(ambient))))
          throw waitInTransaction(stepLabel(name));
        await perform(turn);
      };
    });
  }

  private async isTransaction(ambient: JoinedTransaction): Promise<boolean> {
    if (ambient.isOpen) return true;
    return asRetryable(() => this.host.dispatcher.write(async (tx) => isAppTransaction(tx), ambient));
  }

  private wait(terms: Pick<Wait, 'events' | 'delayMs' | 'dueAt'>): (turn: Turn) => void {
    return ({ journal, record }) =>
      record((call) => this.writeWait({ ...call, ...terms, action: 'wait' }, journal), terms);
  }

  private async writeWait(write: Wait | Spawn, journal: Turn['journal']): Promise<StepRow> {
    const row = await this.write(write);
    if (row.outcome === null) return row;
    journal.add(row.name, row.outcome);
    return this.traced(row, () => Promise.resolve(row));
  }

  /** Keeps the step's transaction from ending while the step runs. After an abort, its work may never end. */
  private async holding(
    name: string,
    joined: Captured<JoinedTransaction | undefined>,
    runStep: (transaction?: JoinedTransaction) => Promise<void>,
  ): Promise<void> {
    const transaction = await asRetryable(() => valueOf(joined));
    if (!transaction) return runStep();
    const { signal } = this.run;
    let letGo!: () => void;
    transaction.holdFor({
      ended: new Promise((resolve) => (letGo = resolve)),
      isCaller: () => this.workflow.names.currentStep === name,
    });
    signal.addEventListener('abort', letGo);
    try {
      await runStep(transaction);
    } finally {
      signal.removeEventListener('abort', letGo);
      letGo();
    }
  }

  private async runStep(
    { journal, record }: Turn,
    name: string,
    work: () => unknown,
    joined: JoinedTransaction | undefined,
  ): Promise<void> {
    const { host, run, workflow } = this;
    const transaction = await asRetryable(() => this.enter(joined));
    const began = performance.now();
    const finish = (
      call: Omit<Finish, 'action' | 'status' | 'outcome' | 'runMs'>,
      status: Finish['status'],
      outcome: string,
    ): Finish => {
      journal.add(name, outcome);
      return { ...call, action: 'finish', status, outcome, runMs: performance.now() - began };
    };
    const isInTransaction = transaction !== undefined;
    let value: unknown;
    try {
      value = await this.traced({ name, kind: 'step' }, () => workflow.names.within(name, work));
    } catch (original) {
      // The error is the abort's doing, and no outcome of the step.
      run.signal.throwIfAborted();
      const recordFailure = async (call: Parameters<typeof finish>[0]): Promise<StepRow> => {
        const row = await this.write(
          finish(call, 'failed', encodeFailure(original, workflow.attempts.current)),
        );
        if (transaction && row.status === 'completed') throw this.overtaken(name);
        return row;
      };
      return record((call) => guard(transaction, recordFailure(call)), { original, isInTransaction });
    }
    const recordResult = async (call: Parameters<typeof finish>[0]): Promise<StepRow> => {
      workflow.checkDone(name);
      const result = encodePayload(value, host.settings.maxPayloadBytes, `The result of ${stepLabel(name)}`);
      const write = finish(call, 'completed', result);
      return transaction ? this.recordIn(transaction, write) : this.write(write);
    };
    record((call) => guard(transaction, recordResult(call)), { isInTransaction });
  }

  /** Returns the transaction, if it is one. Refuses one that cannot be joined, before the work has written in it. */
  private async enter(transaction: JoinedTransaction | undefined): Promise<JoinedTransaction | undefined> {
    if (!transaction) return undefined;
    this.workflow.transactions.noteJoin(transaction);
    return this.host.dispatcher.write(async (tx) => {
      if (!isAppTransaction(tx)) return undefined;
      await checkClaim(tx, this.run);
      return transaction;
    }, transaction);
  }

  private async recordIn(transaction: JoinedTransaction, write: Finish): Promise<StepRow> {
    const { dispatcher, stepWriter } = this.host;
    try {
      return await asRetryable(() => dispatcher.write((tx) => recordInside(tx, write), transaction));
    } catch (error) {
      // Above READ COMMITTED, the server reports the other run's commit as a conflict.
      const isOvertaken = await stepWriter.isCompleted(write.job.id, write.name, this.run.signal);
      throw isOvertaken ? this.overtaken(write.name) : error;
    }
  }

  /** A stalled worker has committed the step meanwhile. This run's writes are rolled back, and the next run replays it. */
  private overtaken(name: string): Error {
    return this.workflow.runAgain(`Another run of the job has finished ${stepLabel(name)} first.`);
  }

  private write(write: StepWrite): Promise<StepRow> {
    return this.host.stepWriter.write(write, this.run.signal);
  }

  private traced<T>(
    step: { name: string; kind: StepKind; startedAt?: number },
    work: () => Promise<T>,
  ): Promise<T> {
    return this.host.tracing?.step(step, work) ?? work();
  }
}
