import { performance } from 'node:perf_hooks';
import { type Check, checkName, listOf, refuse, shapeOf } from '../core/checks.js';
import { InvalidInputException, QueuetyException } from '../core/exceptions.js';
import { encodePayload } from '../core/payload.js';
import type { Settings } from '../core/settings.js';
import { encodeFailure, stepLabel } from '../core/step-outcomes.js';
import type { StepKind } from '../core/steps.js';
import type { Tracing } from '../core/tracing.js';
import { checkManagerOption, type Dispatcher } from '../dispatch/dispatcher.js';
import { checkDelay } from '../dispatch/job-draft.js';
import type { AppTransaction } from '../dispatch/join-transaction.js';
import { budgetsOf } from '../limits/demands.js';
import type { StepRow } from '../store/schema/entities.js';
import { checkClaim, recordInside } from '../store/steps/record-inside.js';
import type { Finish, Spawn, StepWrite, Wait } from '../store/steps/step-writes.js';
import { draftChildren, type Parent } from './draft-children.js';
import { persist, type StepWriter } from './step-writer.js';
import { type Turn, Workflow, type WorkflowParts, type WorkflowRun } from './workflow.js';

/** The app in whose process the calls are made. */
export interface StepHost {
  settings: Settings;
  dispatcher: Dispatcher;
  stepWriter: StepWriter;
  tracing: Tracing | undefined;
}

export interface StepRun extends WorkflowRun {
  job: WorkflowRun['job'] & Parent['job'];
  plan: Parent['plan'];
}

const checkEvents: Check<string[]> = (value, label) =>
  Array.isArray(value) ? listOf(checkName)(value, label) : [checkName(value, label)];
const checkWaitOptions = shapeOf({ event: checkEvents, timeout: checkDelay });

/** A transaction whose connection has been lost is refused like one that was never open. That must not bury the job. */
async function asRetryable<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof InvalidInputException ? new QueuetyException(error.message) : error;
  }
}

/** The durable calls of one run of `handle`. */
export class StepCalls {
  readonly workflow: Workflow;

  constructor(
    private readonly host: StepHost,
    private readonly run: StepRun,
    handle: Pick<WorkflowParts, 'resolve' | 'reject'>,
  ) {
    const beforeNewWork = (): Promise<void> =>
      host.stepWriter.spend(run.job, budgetsOf(run.job, run.plan.options), run.signal);
    this.workflow = new Workflow({ run, writer: host.stepWriter, beforeNewWork, ...handle });
  }

  step(given: unknown, work: unknown, options: unknown = {}): Promise<never> {
    const prepare = (name: string) => {
      if (typeof work !== 'function')
        refuse(`The work of ${stepLabel(name)}`, 'a function', work, 'Write () => before it.');
      const { manager = null } = checkManagerOption(options, stepLabel(name));
      return (turn: Turn) =>
        this.runStep(turn, name, work as () => unknown, manager as AppTransaction | null);
    };
    return this.workflow.call('step', given, prepare, {
      isInTransaction: Boolean((options as { manager?: unknown } | null)?.manager),
    });
  }

  sleep(given: unknown, until: unknown): Promise<never> {
    return this.workflow.call('sleep', given, (name) =>
      this.wait({ events: [], ...checkDelay(until, `The length of ${stepLabel(name)}`) }),
    );
  }

  waitFor(given: unknown, options: unknown = {}): Promise<never> {
    return this.workflow.call('waitFor', given, (name) => {
      const { event = [name], timeout } = checkWaitOptions(options, stepLabel(name));
      return this.wait({ events: event, ...timeout });
    });
  }

  spawn(kind: 'child' | 'children', given: unknown, items: unknown): Promise<never> {
    const { host, run } = this;
    return this.workflow.call(kind, given, (name) => async ({ stored, journal, record }) => {
      const complete = stored ? undefined : draftChildren(host.dispatcher, run, name, kind, items);
      const jobs = complete ? await persist(complete, run.signal) : [];
      record((call) =>
        this.writeWait({ ...call, action: 'spawn', jobs, roomBytes: journal.roomBytes }, journal),
      );
    });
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

  private async runStep(
    { journal, record }: Turn,
    name: string,
    work: () => unknown,
    manager: AppTransaction | null,
  ): Promise<void> {
    const { host, run, workflow } = this;
    const transaction = manager && (await asRetryable(() => host.dispatcher.join(manager)));
    if (transaction) {
      workflow.noteTransaction(() => transaction.isOpen);
      // Also refuses a transaction that cannot be joined, before the work has written in it.
      await asRetryable(() => host.dispatcher.write((tx) => checkClaim(tx, run), transaction));
    }
    const began = performance.now();
    const finish = (
      call: Omit<Finish, 'action' | 'status' | 'outcome' | 'runMs'>,
      status: Finish['status'],
      outcome: string,
    ): Finish => {
      journal.add(name, outcome);
      return { ...call, action: 'finish', status, outcome, runMs: performance.now() - began };
    };
    let value: unknown;
    try {
      value = await this.traced({ name, kind: 'step' }, () => workflow.within(name, work));
    } catch (original) {
      // The error is the abort's doing, and no outcome of the step.
      run.signal.throwIfAborted();
      return record(async (call) => this.write(finish(call, 'failed', encodeFailure(original))), {
        original,
      });
    }
    record((call) => {
      const recording = (async () => {
        workflow.checkDone(name);
        const write = finish(
          call,
          'completed',
          encodePayload(value, host.settings.maxPayloadBytes, `The result of ${stepLabel(name)}`),
        );
        return transaction
          ? asRetryable(() => host.dispatcher.write((tx) => recordInside(tx, write), transaction))
          : this.write(write);
      })();
      // The work's writes must not commit without their record, also if the handler swallows the error.
      transaction?.include({ outcome: recording, isObserved: false });
      return recording;
    });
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
