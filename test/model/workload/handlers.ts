import { isDeepStrictEqual } from 'node:util';
import {
  type BulkJob,
  defineJob,
  JobBuried,
  type JobContext,
  QueuetyHandler,
  UnrecoverableException,
} from 'queuety';
import { handler } from '../../support/app.js';
import { never, type Process } from '../harness/process.js';
import { inTransaction } from '../harness/transaction.js';
import { nameOf, type Run } from '../history.js';
import { NEIGHBOUR_HANDLER } from '../neighbour.js';
import type { World } from '../world.js';
import { ALERT, HANDLERS, THROTTLE_SECONDS } from './catalog.js';
import { type Call, itemOf, tagIn, type Work } from './spec.js';

export const resultOf = (tag: string) => `${tag} is done`;

/** The name under which a chain stores its `catch`. Each process has a subclass that knows the history. */
export class ChainStopped {
  handle(_job) {}
}

function providerWithMethod(decorate: MethodDecorator, run: (payload, context) => unknown) {
  class Provider {
    run(payload, context) {
      return run(payload, context);
    }
  }
  decorate(Provider.prototype, 'run', Object.getOwnPropertyDescriptor(Provider.prototype, 'run')!);
  return Provider;
}

/** The providers and the middleware of a process that has the handlers. They record every run in the history. */
export function handlersFor(world: World, process: Process) {
  const { history } = world;
  const runs = new WeakMap<JobContext, Run>();

  const recorder = {
    async handle(context: JobContext<any>, next: () => Promise<unknown>) {
      if (process.isDead) return never();
      if (context.name === NEIGHBOUR_HANDLER || context.name === ALERT) return next();
      history.expect(
        context.shard === world.neighbour.shardUnderTest,
        `A job ran in the shard ${context.shard}.`,
      );
      const spec = history.specs.get(tagIn(context.payload, context.name))!;
      const job = history.meet(context.id, spec.tag);
      const start = history.note(
        `${spec.tag}#${job.id} starts attempt ${context.attempt} on ${process.name}`,
      );
      const run: Run = { job, spec, process, queue: context.queue, start };
      runs.set(context, run);
      job.runs.push(run);
      history.runs.push(run);
      try {
        return await next();
      } catch (error: any) {
        run.outcome ??= 'threw';
        run.error = error;
        throw error;
      } finally {
        if (!run.end) {
          run.outcome = context.signal.aborted ? 'aborted' : (run.outcome ?? 'waits');
          run.end = history.note(`${nameOf(job)} ${run.outcome}${run.error ? `: ${run.error.message}` : ''}`);
          if (run.outcome === 'waits') job.underWayAt ??= run.end;
        }
      }
    },
  };

  const countCall = (hook: 'failed' | 'catch', tag: string) => {
    if (process.isDead) return;
    history.note(`${hook} is called for ${tag} on ${process.name}`);
    history.specs.get(tag)!.hookCalls[hook]++;
  };
  const handleBulk = (jobs: BulkJob[], context) => {
    const call = jobs.map(({ id }) => history.jobs.get(id)!.runs.findLast((run) => run.process === process)!);
    history.note(`${call.map(({ job }) => nameOf(job))} share a call`);
    return Promise.all(
      jobs.map((job, at) => {
        call[at].call = call;
        const script = new Script(world, call[at], context);
        return script.follow().then(
          (result) => job.complete(result),
          (error) => job.fail(error),
        );
      }),
    );
  };
  const follow = (_payload, context) => new Script(world, runs.get(context)!, context).follow();
  const providers: any[] = Object.entries(HANDLERS).map(([name, { config, middleware, isMethod }]) =>
    isMethod
      ? providerWithMethod(QueuetyHandler(defineJob(name, config)), follow)
      : handler(name, follow, config, {
          failed: (_error, payload) => countCall('failed', tagIn(payload, name)),
          ...(middleware && { middleware }),
          ...(config?.bulk && { handleBulk }),
        }),
  );
  if (world.plan.hasAlerts) providers.push(handler(ALERT, () => {}, { on: JobBuried, queue: 'alerts' }));
  const catcher = {
    provide: ChainStopped,
    useValue: Object.assign(new ChainStopped(), { handle: (job) => countCall('catch', job.payload.tag) }),
  };
  return { providers: [...providers, catcher, world.neighbour.handlerFor(process)], middleware: [recorder] };
}

/** One run of a job's script. It checks the promises that only a handler can see. */
class Script {
  constructor(
    private readonly world: World,
    private readonly run: Run,
    private readonly context: JobContext,
  ) {}

  async follow() {
    const { run } = this;
    for (const call of run.spec.calls) {
      await this.make(call);
      this.report(`after ${call.name}`);
    }
    await this.work('main', run.spec.work);
    this.report('at the end');
    run.outcome ??= 'returned';
    return resultOf(run.spec.tag);
  }

  private report(text: string) {
    if (!this.run.spec.reports) return;
    this.context.log(text);
    void this.context.progress(text);
  }

  private async work(name: string, { ms, mishaps }: Work) {
    const { world, run, context } = this;
    if (run.process.isDead) return never();
    const tries = (run.job.tries.get(name) ?? 0) + 1;
    run.job.tries.set(name, tries);
    const mishap = mishaps[tries - 1];
    if (ms > 0 || mishap === 'hang')
      await world.time.sleep(mishap === 'hang' ? Infinity : ms, context.signal);
    if (mishap === 'kill') run.process.crash();
    if (run.process.isDead) return never();
    if (mishap === 'fail') throw new Error(`${name} failed`);
    if (mishap === 'fatal') throw new UnrecoverableException(`${name} failed for good`);
    if (mishap === 'release') {
      run.outcome ??= 'released';
      context.release(1);
    }
    if (mishap === 'throttle') {
      run.outcome = 'throttled';
      context.throttle(THROTTLE_SECONDS);
    }
    return `${name}, try ${tries}`;
  }

  private async make(call: Call): Promise<unknown> {
    if (call.kind === 'together') return Promise.all(call.calls.map((each) => this.make(each)));
    const { history, time } = this.world;
    const { job, process } = this.run;
    if (!job.calledAt.has(call.name)) job.calledAt.set(call.name, time.now);
    let outcome;
    try {
      outcome = await this.ask(call);
    } catch (error) {
      if (!('isCaught' in call && call.isCaught) || this.run.outcome || this.context.signal.aborted)
        throw error;
      // The call that follows makes the error final, so no later run may take the other branch.
      await this.make({ kind: 'step', name: `${call.name} undone`, work: { ms: 0, mishaps: [] } });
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
    job.outcomes.set(call.name, outcome);
    const moment = history.note(`${nameOf(job)} gets ${JSON.stringify(outcome)} from ${call.name}`);
    job.underWayAt ??= moment;
    this.judge(call, outcome);
  }

  private ask(call: Exclude<Call, { kind: 'together' }>): Promise<unknown> {
    const { world, run, context } = this;
    const { name } = call;
    if (call.kind === 'sleep') return context.sleep(name, call.seconds);
    if (call.kind === 'event') return context.waitFor(name, { event: 'go', timeout: call.timeout });
    if (call.kind === 'children') {
      if (call.specs.length > 1) return context.children(name, call.specs.map(itemOf));
      return context.child(name, itemOf(call.specs[0])).then((result) => [result]);
    }
    const work = () => {
      const isRepeat = run.job.outcomes.has(name) && !run.process.isDead;
      world.history.expect(
        !isRepeat,
        `${nameOf(run.job)} repeated the work of ${name}, which had been recorded.`,
      );
      run.hasWorkedOnStep = true;
      return this.work(name, call.work);
    };
    const { dataSource } = world.database;
    if (!call.isTransactional || !dataSource) return context.step(name, work);
    return inTransaction(world.history, run.process, dataSource, (manager) => {
      const write = async () => {
        await run.process.use(() => manager.query(`INSERT INTO ledger VALUES ('${run.job.id} ${name}')`));
        return work();
      };
      return context.step(name, write, { manager });
    });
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
        `${subject} got an event twice, or another job's.`,
      );
    }
    if (call.kind === 'children' && outcome !== 'caught') {
      const results = call.specs.map(({ tag }) => resultOf(tag));
      history.expect(isDeepStrictEqual(outcome, results), `${subject} gave the wrong results.`);
    }
  }
}
