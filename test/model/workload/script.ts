import { isDeepStrictEqual } from 'node:util';
import { type JobContext, type StepContext, UnrecoverableException } from 'queuety';
import { never } from '../harness/process.js';
import { inTransaction } from '../harness/transaction.js';
import { named, nameOf, type Run, type Try } from '../history.js';
import type { World } from '../world.js';
import { attemptsOf, THROTTLE_SECONDS } from './catalog.js';
import { type Call, callsOf, hasOwnAttempts, itemOf, roundOf, type Step, type Work } from './spec.js';

export const resultOf = (tag: string) => `${tag} is done`;

type SingleCall = Exclude<Call, { kind: 'together' | 'restart' }>;

/** One run of a job's script. It checks the promises that only a handler can see. */
export class Script {
  private readonly calls: Call[];

  constructor(
    private readonly world: World,
    private readonly run: Run,
    private readonly context: JobContext<any>,
  ) {
    this.calls = roundOf(run.spec, run.round);
  }

  async follow() {
    const { world, run, context } = this;
    for (const call of this.calls) {
      this.emit(`before ${call.name}`, undefined, this.isStored(call));
      if (call.kind === 'restart') {
        run.restartedAt = world.history.note(`${nameOf(run.job)} calls ${call.name}`);
        return context.restart({ ...context.payload, round: run.round + 1 }, { delay: call.delay });
      }
      await this.make(call);
      this.report(`after ${call.name}`);
    }
    world.history.expect(
      !run.isUndoing,
      `The replay that undoes ${nameOf(run.job)} went past its last step.`,
    );
    await this.work(run.job.tries, 'main', run.spec.work, context.signal);
    this.report('at the end');
    run.outcome ??= 'returned';
    return resultOf(run.spec.tag);
  }

  private report(text: string) {
    if (!this.run.spec.reports) return;
    this.context.log(text);
    void this.context.progress(text);
  }

  private emit(line: string, within?: Try, isRepeat = false) {
    const { run } = this;
    if (!run.spec.emits || run.process.isDead) return;
    const count = run.job.emissions.push({ line, run, within, isMuted: isRepeat || run.isUndoing });
    this.context.emit(count - 1);
  }

  /** Whether an earlier run has surely stored the call. */
  private isStored(call: Call) {
    const { outcomes, tries } = this.run.job;
    if (call.kind === 'step' && !call.isTransactional) return named(tries, call.name).length > 0;
    return callsOf([call]).every(({ name }) => outcomes.has(name));
  }

  /** Makes one more try at some work, and adds it to `tries`. An undo passes the result that it was `given`. */
  private async work(
    tries: Try[],
    name: string,
    { ms, mishaps }: Work,
    signal: AbortSignal,
    given?: unknown,
  ) {
    const { world, run, context } = this;
    const { history, time } = world;
    if (run.process.isDead) return never();
    const count = named(tries, name).length + 1;
    const label = `${tries === run.job.undos ? 'the undo of ' : ''}${name}`;
    const mishap = mishaps[count - 1];
    const start = name === 'main' ? history.now : history.note(`${nameOf(run.job)} begins ${label}`);
    const attempt: Try = { name, run, start, result: given ?? `${name}, try ${count}` };
    const end = (outcome: Try['outcome']) => {
      if (run.process.isDead) return;
      attempt.outcome = outcome;
      attempt.end =
        name === 'main' ? history.now : history.note(`${label} of ${nameOf(run.job)}: ${outcome}`);
    };
    tries.push(attempt);
    this.emit(`start of ${name}`, attempt);
    if (ms > 0 || mishap === 'hang') {
      await time.sleep(mishap === 'hang' ? Infinity : ms, signal).catch((reason) => {
        end('aborted');
        throw reason;
      });
    }
    this.emit(`end of ${name}`, attempt);
    if (mishap === 'kill') run.process.crash();
    if (run.process.isDead) return never();
    end(
      mishap
        ? { fail: 'failed', fatal: 'fatal', release: 'released', throttle: 'released' }[mishap]
        : 'returned',
    );
    if (mishap === 'fail') throw new Error(`${label} failed`);
    if (mishap === 'fatal') throw new UnrecoverableException(`${label} failed for good`);
    if (mishap === 'release') {
      run.outcome ??= 'released';
      context.release(1);
    }
    if (mishap === 'throttle') {
      run.outcome = 'throttled';
      context.throttle(THROTTLE_SECONDS);
    }
    return attempt.result;
  }

  private async make(call: Call): Promise<unknown> {
    if (call.kind === 'together') return Promise.all(call.calls.map((each) => this.make(each)));
    const { history, time } = this.world;
    const { job, process, isUndoing } = this.run;
    if (!job.calledAt.has(call.name)) job.calledAt.set(call.name, time.now);
    let outcome;
    try {
      outcome = await this.ask(call as SingleCall);
    } catch (error: any) {
      if (call.kind === 'step') this.judgeError(call, error);
      if (!('isCaught' in call && call.isCaught) || this.run.outcome || this.context.signal.aborted)
        throw error;
      // The call that follows makes the error final, so no later run may take the other branch.
      await this.make({ kind: 'step', name: `after ${call.name} was caught`, work: { ms: 0, mishaps: [] } });
      outcome = 'caught';
    }
    if (process.isDead) return never();
    if (job.outcomes.has(call.name)) {
      const first = job.outcomes.get(call.name);
      const change = `${JSON.stringify(first)} and then ${JSON.stringify(outcome)}`;
      return history.expect(
        isDeepStrictEqual(first, outcome),
        `${nameOf(job)} got ${change} from ${call.name}.`,
      );
    }
    if (isUndoing) return;
    job.outcomes.set(call.name, outcome);
    const moment = history.note(`${nameOf(job)} gets ${JSON.stringify(outcome)} from ${call.name}`);
    job.underWayAt ??= moment;
    this.judge(call, outcome);
  }

  private ask(call: SingleCall): Promise<unknown> {
    const { context } = this;
    const name = storedNameOf(this.calls, call);
    if (call.kind === 'step') return this.askForStep(name, call);
    if (call.kind === 'sleep') return context.sleep(name, call.seconds);
    if (call.kind === 'event') return context.waitFor(name, { event: 'go', timeout: call.timeout });
    if (call.specs.length > 1) return context.children(name, call.specs.map(itemOf));
    return context.child(name, itemOf(call.specs[0])).then((result) => [result]);
  }

  private askForStep(storedName: string, step: Step): Promise<unknown> {
    const { world, run, context } = this;
    const { job, process } = run;
    const { name, maxAttempts, backoff } = step;
    const work = ({ signal, key }: StepContext) => {
      // An undo asks a step in doubt again, also if the handler has caught the error of a later attempt.
      const wasCutOff = job.tries.some(
        (each) => each.name === name && (each.run.outcome === 'aborted' || each.run.process.isDead),
      );
      const isInDoubt = run.isUndoing && job.outcomes.get(name) === 'caught' && wasCutOff;
      const isRepeat = job.outcomes.has(name) && !process.isDead && !isInDoubt;
      world.history.expect(
        !isRepeat,
        `${nameOf(job)} repeated the work of ${name}, which had been recorded.`,
      );
      this.judgeKey(`${name} of #${job.id}`, key);
      run.hasWorkedOnStep = true;
      return this.work(job.tries, name, step.work, signal);
    };
    const undo = (result: unknown, { signal, key }: StepContext) => {
      this.judgeKey(`the undo of ${name} of #${job.id}`, key);
      return this.work(job.undos, name, step.undo!, signal, result ?? 'nothing');
    };
    const options = { maxAttempts, backoff: backoff && [backoff], undo: step.undo && undo };
    const { dataSource } = world.database;
    if (!step.isTransactional || !dataSource) return context.step(storedName, work, options);
    return inTransaction(world.history, process, dataSource, (manager) => {
      const write = async (given: StepContext) => {
        await process.use(() => manager.query(`INSERT INTO ledger VALUES ('${job.id} ${name}')`));
        return work(given);
      };
      return context.step(storedName, write, { ...options, manager });
    });
  }

  /** Every try has the same key, and no other step or undo has that key, also not one with the same name before a restart. */
  private judgeKey(owner: string, key: string) {
    const { history } = this.world;
    const [rival] = [...history.keys].find(([other, used]) => used === key && other !== owner) ?? [];
    history.expect(!rival, `The key of ${owner} is also that of ${rival}.`);
    history.expect((history.keys.get(owner) ?? key) === key, `The key of ${owner} has changed.`);
    history.keys.set(owner, key);
  }

  /** A step with attempts of its own keeps its error from the handler until the last of them. */
  private judgeError(step: Step, error: Error) {
    const { history } = this.world;
    const { job, spec } = this.run;
    if (!hasOwnAttempts(step) || error.message !== `${step.name} failed`) return;
    // An attempt also counts if its worker crashes between storing the start and beginning the work.
    const used = named(job.tries, step.name).length + history.crashes.length;
    history.expect(
      used >= attemptsOf(step, spec),
      `${nameOf(job)} got the error of ${step.name} before its last attempt.`,
    );
  }

  private judge(call: Call, outcome) {
    const { history, time } = this.world;
    const { job } = this.run;
    const subject = `${call.name} of ${nameOf(job)}`;
    const seconds =
      call.kind === 'sleep' ? call.seconds : call.kind === 'event' && !outcome ? call.timeout : 0;
    const isOnTime = time.now >= job.calledAt.get(call.name)! + (seconds ?? Infinity) * 1000;
    history.expect(isOnTime || history.steeringsOf(job, 'reschedule').length > 0, `${subject} ended early.`);
    if (call.kind === 'event' && outcome) {
      const taken = [...job.outcomes.values()].flatMap((each: any) => each?.data ?? []);
      const isOwn = outcome.data.startsWith(`for ${job.id} `);
      history.expect(
        isOwn && new Set(taken).size === taken.length,
        `${subject} got an event twice, the repeat of an id, or another job's event.`,
      );
    }
    if (call.kind === 'children' && outcome !== 'caught') {
      const results = call.specs.map(({ tag }) => resultOf(tag));
      history.expect(isDeepStrictEqual(outcome, results), `${subject} gave the wrong results.`);
    }
  }
}

/** The name that Queuety is given. It counts within the round, so that a job uses the same names again after a restart. */
export function storedNameOf(round: Call[], call: Call) {
  const at = callsOf(round).indexOf(call);
  return at === -1 ? call.name : `call ${at + 1}`;
}
