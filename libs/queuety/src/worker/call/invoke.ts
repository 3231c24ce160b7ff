import type { JobMiddleware } from '../../core/job-middleware.js';
import { runWithMetadata } from '../../core/metadata.js';
import { callHandle } from '../../handlers/definition.js';
import type { Handler } from '../../handlers/handler.js';
import { type Injector, JobScope, take } from '../../handlers/injector.js';
import { checkMiddleware, runPipeline } from '../../middleware/pipeline.js';
import { HandleRun } from '../../steps/handle-run.js';
import type { StepHost } from '../../steps/step-host.js';
import { UndoRun } from '../../steps/undo-run.js';
import { AttemptContext, type Run } from './attempt-context.js';
import { PayloadKeeper } from './payload-keeper.js';

/** The app in whose process a job's code runs. */
export interface Invoker extends StepHost {
  injector: Injector;
  shard: string;
}

/** Runs all of a job's own code. From the outside in: its span, `metadata.run`, middleware, pipes and `handle`. */
export function invoke(app: Invoker, run: Run): Promise<unknown> {
  const { tracing, settings } = app;
  const context = new AttemptContext(run, app.shard);
  const bare = (): Promise<unknown> =>
    (run.job.firstPayload ? keepingPayload : throughMiddleware)(app, run, context);
  const work = settings.metadata.run
    ? () => runWithMetadata(settings.metadata, context.metadata, bare)
    : bare;
  return tracing ? tracing.around(context, run.plan.options.trace, work) : work();
}

async function keepingPayload(app: Invoker, run: Run, context: AttemptContext): Promise<unknown> {
  const keeper = new PayloadKeeper(app, run, run.job.firstPayload!);
  let mayRunAgain = true;
  try {
    const value = await throughMiddleware(app, run, context, keeper);
    mayRunAgain = AttemptContext.mayRunAgain(context);
    return value;
  } finally {
    await keeper.end(mayRunAgain);
  }
}

async function throughMiddleware(
  app: Invoker,
  run: Run,
  context: AttemptContext,
  keeper?: PayloadKeeper,
): Promise<unknown> {
  const { plan } = run;
  const { type } = plan.definition;
  if (plan.parsing) context.payload = plan.payload = await plan.parsing;
  if (plan.action.kind === 'fail') throw plan.action.thrown;
  if (keeper) await keeper.keepParsed();
  const scope = new JobScope(context);
  const made = plan.definition.instantiate(plan, scope);
  const handler = made instanceof Promise ? await made : made;
  if (!handler.middleware && app.settings.middleware.length === 0)
    return handle(app, run, handler, context, scope, keeper);

  const own = checkMiddleware(handler.middleware?.(plan.payload) ?? [], `${type.name}.middleware()`);
  const listed: JobMiddleware[] = [];
  for (const entry of [...app.settings.middleware, ...own])
    listed.push(typeof entry === 'function' ? await take(app.injector.ofClass(entry, type), scope) : entry);
  run.listed = listed;
  return runPipeline(listed, context, () => handle(app, run, handler, context, scope, keeper));
}

function handle(
  app: Invoker,
  run: Run,
  handler: Handler,
  context: AttemptContext,
  scope: JobScope,
  keeper: PayloadKeeper | undefined,
): Promise<unknown> {
  const call = (payload: unknown): Promise<unknown> => {
    run.beforeHandle();
    const shared = run.joinCall?.(handler, context, payload);
    if (shared) return shared;
    const handleRun = new (context.isUndoing ? UndoRun : HandleRun)(app, run, context);
    AttemptContext.enter(context, handleRun);
    return handleRun.follow(callHandle(handler, context, payload));
  };
  const { pipes } = run.plan.definition;
  if (!pipes) return call(context.payload);
  return (keeper?.throughPipes(context.payload, scope) ?? pipes(context.payload, scope)).then(call);
}
