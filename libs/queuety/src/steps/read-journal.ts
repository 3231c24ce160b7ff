import type { StepRow } from '../store/schema/entities.js';
import type { StepWriter } from './step-writer.js';
import type { WorkflowRun } from './workflow-parts.js';

/** Reads a job's steps once the process has memory for them, which the run keeps until `ended` aborts. */
export async function readJournal(
  run: WorkflowRun,
  writer: StepWriter,
  ended: AbortSignal,
): Promise<StepRow[]> {
  const bytes = await writer.measure(run.job.id, run.signal);
  if (bytes === undefined) return [];
  run.signal.throwIfAborted();
  const turn = writer.memory.take(bytes, ended);
  if (turn) {
    run.noteSteps('paused');
    await turn;
    run.signal.throwIfAborted();
    run.noteSteps('went-on');
  }
  return writer.read(run.job, run.signal);
}
