import { type ApiError, type JobLine, read, write } from '../data/api.js';
import { PRIORITIES } from '../data/format.js';
import type { Feedback } from '../shell/feedback.js';
import { Action } from './action.js';

type Job = Pick<JobLine, 'id' | 'status' | 'waitingFor' | 'queue' | 'priority' | 'isSuspended' | 'undo'>;

const DEPENDENTS = 'Its children, and jobs that wait on it, are cancelled. You cannot take this back.';
const UNDOS = 'Its finished steps that have an undo are undone.';

const VERBS = { cancel: ['Cancel', 'cancelled'], delete: ['Delete', 'deleted'] } as const;

const isUnfinished = (status: Job['status']): boolean => status === 'pending' || status === 'processing';

/** The server refuses if the status is no longer the one that the viewer saw, and the viewer is asked again. */
async function stop(
  { ask }: Feedback,
  action: keyof typeof VERBS,
  { id, status: seen }: Job,
): Promise<string | undefined> {
  const [verb, done] = VERBS[action];
  for (let status = seen; ;) {
    const title = `${status === seen ? '' : `Job ${id} is ${status} now. `}${verb} job ${id}?`;
    const detail = [
      status === 'processing' && 'It is running, and its signal is aborted.',
      action === 'cancel' && UNDOS,
      DEPENDENTS,
    ]
      .filter(Boolean)
      .join(' ');
    if (!(await ask({ title, detail, verb: `${verb} the job` }))) return undefined;
    try {
      await write(action, { id, status });
      return `Job ${id} is ${done}.`;
    } catch (error) {
      if ((error as ApiError).status !== 409) throw error;
      const { status: latest } = (await read('job', { id })).data;
      // With the same status, the server has refused for another reason, such as an undo that the job owes.
      if (latest === status || (action === 'cancel' && !isUnfinished(latest))) throw error;
      status = latest;
    }
  }
}

async function change({ ask }: Feedback, { id, queue, priority }: Job): Promise<string | undefined> {
  const answer = await ask({
    title: `Change job ${id}`,
    detail: 'No attempt is used.',
    verb: 'Change the job',
    fields: [
      { name: 'delay', label: 'Due in', placeholder: 'As it is, or such as 10m' },
      {
        name: 'priority',
        label: 'Priority',
        value: String(priority),
        choices: Object.fromEntries(PRIORITIES.entries()),
      },
      { name: 'queue', label: 'Queue', value: queue, isRequired: true },
    ],
  });
  if (!answer) return undefined;
  await write('reschedule', {
    id,
    ...answer,
    queue: answer.queue === queue ? undefined : answer.queue!.trim(),
  });
  return `Job ${id} is changed.`;
}

/** `isFull` adds those for which a row has no room. */
export function JobActions({
  job,
  isFull,
  onDeleted,
}: {
  job: Job;
  isFull?: boolean;
  onDeleted?: () => void;
}) {
  const { id, status, waitingFor, undo } = job;
  const subject = `job ${id}`;
  async function remove(feedback: Feedback): Promise<string | undefined> {
    const report = await stop(feedback, 'delete', job);
    if (report) onDeleted?.();
    return report;
  }
  return (
    <>
      {undo === 'failed' && (
        <Action
          key="retry-undo"
          action="retry"
          label="Retry"
          subject={`the undo of ${subject}`}
          run={() => write('retry', { id }).then(() => `The undo of job ${id} runs again.`)}
        />
      )}
      {status === 'buried' && !undo && (
        <Action
          key="retry"
          action="retry"
          label="Retry"
          subject={subject}
          run={() => write('retry', { id }).then(() => `Job ${id} gets one more run.`)}
        />
      )}
      {waitingFor === 'time' && !job.isSuspended && (
        <Action
          key="run"
          action="reschedule"
          label="Run now"
          subject={subject}
          run={() => write('reschedule', { id, delay: 0 }).then(() => `Job ${id} is due now.`)}
        />
      )}
      {isUnfinished(status) && (
        <Action
          key="cancel"
          action="cancel"
          label="Cancel"
          subject={subject}
          run={(feedback) => stop(feedback, 'cancel', job)}
        />
      )}
      <Action key="delete" action="delete" label="Delete" subject={subject} run={remove} />
      {isFull && status === 'pending' && (
        <Action
          key="change"
          action="reschedule"
          label="Change"
          subject={subject}
          run={(feedback) => change(feedback, job)}
        />
      )}
    </>
  );
}

export function SendEvent({ id, events }: { id: number; events: string[] }) {
  async function send({ ask }: Feedback): Promise<string | undefined> {
    const answer = await ask({
      title: `Send an event to job ${id}`,
      detail: 'It is kept until a wait takes it.',
      verb: 'Send it',
      fields: [
        events.length > 0
          ? {
              name: 'event',
              label: 'Event',
              choices: Object.fromEntries(events.map((event) => [event, event])),
            }
          : { name: 'event', label: 'Event', isRequired: true },
        { name: 'data', label: 'Data, as JSON', placeholder: 'None' },
      ],
    });
    return answer && write('send', { id, ...answer }).then(() => `Sent “${answer.event}” to job ${id}.`);
  }
  return <Action action="send" label="Send an event" subject={`to job ${id}`} run={send} />;
}
