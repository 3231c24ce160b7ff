import { isDeepStrictEqual } from 'node:util';
import { type BulkJob, defineJob, JobBuried, type JobContext, QueuetyHandler } from 'queuety';
import { handler } from '../../support/app.js';
import { never, type Process } from '../harness/process.js';
import { nameOf, type Run } from '../history.js';
import { NEIGHBOUR_HANDLER } from '../neighbour.js';
import type { World } from '../world.js';
import { ALERT, ALERT_QUEUE, HANDLERS } from './catalog.js';
import { Script } from './script.js';
import { tagIn } from './spec.js';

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

/** The providers, the middleware and the fallback of a process that has the handlers. They record every run in the history. */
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
      const { round = 0, revision = 0 } = context.payload;
      const kind = { isUndoing: context.isUndoing, round, revision };
      history.expect(
        isDeepStrictEqual(context.headers, spec.options.headers),
        `${nameOf(job)} ran with the headers ${JSON.stringify(context.headers)}.`,
      );
      const start = history.note(
        `${spec.tag}#${job.id} starts ${kind.isUndoing ? 'undo ' : ''}attempt ${context.attempt} on ${process.name}`,
      );
      const run: Run = { job, spec, process, queue: context.queue, start, ...kind };
      runs.set(context, run);
      for (const list of run.isUndoing ? [job.undoRuns] : [job.runs, history.runs]) list.push(run);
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
          if (run.outcome === 'waits' && !run.isUndoing) job.underWayAt ??= run.end;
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
  const follow = (_payload, context) => {
    const run = runs.get(context)!;
    const following = new Script(world, run, context).follow();
    // A replay for an undo polls until the handler gets on, and in a crashed process that would never end.
    return run.isUndoing ? Promise.race([following, process.crashed.opened]) : following;
  };
  const providers: any[] = Object.entries(HANDLERS).map(([name, { config, middleware, isMethod }]) =>
    isMethod
      ? providerWithMethod(QueuetyHandler(defineJob(name, config)), follow)
      : handler(name, follow, config, {
          failed: (_error, payload) => countCall('failed', tagIn(payload, name)),
          ...(middleware && { middleware }),
          ...(config?.bulk && { handleBulk }),
        }),
  );
  if (world.plan.hasAlerts) providers.push(handler(ALERT, () => {}, { on: JobBuried, queue: ALERT_QUEUE }));
  const catcher = {
    provide: ChainStopped,
    useValue: Object.assign(new ChainStopped(), { handle: (job) => countCall('catch', job.payload.tag) }),
  };
  const fallback = {
    ...world.plan.fallback?.config,
    handle(payload, context) {
      history.expect(
        runs.get(context)?.spec.fallback,
        `The fallback got ${context.name}, which has a handler.`,
      );
      return follow(payload, context);
    },
  };
  return {
    providers: [...providers, catcher, world.neighbour.handlerFor(process)],
    middleware: [recorder],
    fallback,
  };
}
