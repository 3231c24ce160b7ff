import { PARAMTYPES_METADATA } from '@nestjs/common/constants.js';
import type { Class } from '../core/job-middleware.js';
import { type FirstPayload, keepValue, restoreValue } from '../handlers/first-payload.js';
import type { JobScope } from '../handlers/injector.js';
import type { StepHost } from '../steps/step-calls.js';
import { PAYLOAD_ROW } from '../store/steps/step-writes.js';
import type { Run } from './attempt-context.js';

/** In a job's first run, stores what the schema gave before any of the job's code can act on it. */
export async function keepParsed(app: StepHost, run: Run): Promise<void> {
  const { plan, job } = run;
  const first = job.firstPayload;
  if (!first || first.schema) return;
  const kept = keepValue(plan.payload, app.settings.maxPayloadBytes, first.digest);
  first.schema = { ...kept, isAsync: plan.parsing !== undefined };
  await store(app, run, first);
}

/** Gives what the handler's pipes make of the payload, or made of it in the job's first run. */
export async function throughPipes(
  app: StepHost,
  run: Run,
  payload: unknown,
  scope: JobScope,
): Promise<unknown> {
  const { pipes, type } = run.plan.definition;
  const first = run.job.firstPayload;
  const pipe = (): Promise<unknown> => pipes!(payload, scope);
  if (first?.pipes) {
    const types = Reflect.getMetadata(PARAMTYPES_METADATA, type.prototype as object, 'handle') as
      Class[] | undefined;
    return restoreValue(first.pipes, payload, pipe, types?.[0]);
  }
  const value = await pipe();
  if (first) {
    first.pipes = keepValue(value, app.settings.maxPayloadBytes, first.schema ? undefined : first.digest);
    await store(app, run, first);
  }
  return value;
}

function store({ stepWriter }: StepHost, { job, signal }: Run, first: FirstPayload): Promise<unknown> {
  const row = { job, name: PAYLOAD_ROW, kind: 'step', callOrder: 0, finishOrder: 0, runMs: 0 } as const;
  return stepWriter.write(
    { ...row, action: 'finish', status: 'completed', outcome: JSON.stringify(first) },
    signal,
  );
}
