import { type ApiError, type JobLine, read, write } from '../data/api.js';
import { PRIORITIES } from '../data/format.js';
import { can } from '../data/permissions.js';
import { goTo } from '../data/route.js';
import type { Feedback } from '../shell/feedback.js';
import { Action } from './action.js';

type Job = Pick<JobLine, 'id' | 'status' | 'waitingFor' | 'queue' | 'priority' | 'isSuspended' | 'undo'>;

const DEPENDENTS =
  'Its unfinished children are cancelled, and so are the jobs that follow it in a chain or were dispatched to run after it.';
const ORDER = 'Jobs that only wait behind it under an order key are not cancelled: the next one runs.';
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
      action === 'delete' && 'Its payload, result and history are removed.',
      (isUnfinished(status) || status === 'buried') && DEPENDENTS,
      isUnfinished(status) && ORDER,
      'You cannot take this back.',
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

/** The page prints a time as “in 1h 30m” or “now”, so the field takes those too. */
const delayOf = (typed: string): string =>
  typed
    .trim()
    .replace(/^(?:due )?in /i, '')
    .replace(/^now$/i, '0');

async function change(
  { ask }: Feedback,
  { id, queue, priority, isSuspended }: Job,
): Promise<string | undefined> {
  const answer = await ask({
    title: `Change job ${id}`,
    detail: `Only what you change here is written, and no attempt is used.${isSuspended ? ' A new time is when its sleep ends, or when its wait for an event times out.' : ''}`,
    verb: 'Change the job',
    fields: [
      { name: 'delay', label: 'Due in', placeholder: 'As it is, or such as 1h 30m' },
      {
        name: 'priority',
        label: 'Priority',
        value: String(priority),
        choices: Object.fromEntries(PRIORITIES.entries()),
      },
      { name: 'queue', label: 'Queue', value: queue, isRequired: true },
    ],
    async submit(entered) {
      // Someone else may have changed the other fields since the dialog opened.
      const changes = {
        delay: delayOf(entered.delay!) || undefined,
        priority: entered.priority === String(priority) ? undefined : entered.priority,
        queue: entered.queue === queue ? undefined : entered.queue!.trim(),
      };
      if (changes.queue === '') throw new Error('The queue must have a name.');
      if (Object.values(changes).every((value) => value === undefined))
        throw new Error('Nothing is changed yet. Enter a time, or choose another priority or queue.');
      await write('reschedule', { id, ...changes });
    },
  });
  return answer && `Job ${id} is changed.`;
}

async function copy({ ask }: Feedback, { id }: Job): Promise<string | undefined> {
  const { text } = (await read('payload', { id })).data;
  let copyId: number | undefined;
  await ask({
    title: `Run a copy of job ${id}`,
    detail: `${text === null ? 'Its payload is too large to edit here. ' : ''}The copy is a new job with the same handler and settings. It is due at once, runs every step anew, and has no unique key, parent, chain or batch. Job ${id} stays as it is.`,
    verb: 'Run the copy',
    fields:
      text === null ? [] : [{ name: 'data', label: 'Payload', value: text, isLong: true, isRequired: true }],
    async submit({ data }) {
      if (data?.trim() === '') throw new Error('The data must have a value, such as null.');
      copyId = await write('copy', { id, data: data === text ? undefined : data });
    },
  });
  if (copyId !== undefined) goTo('job', { id: copyId });
  return copyId === undefined ? undefined : `Job ${copyId} is a copy of job ${id}.`;
}

/** `isFull` adds the actions that do not fit in a table row. */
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
    const { hash } = location;
    const report = await stop(feedback, 'delete', job);
    // The viewer may have gone to another page while the server was working.
    if (report && location.hash === hash) onDeleted?.();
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
      {isFull && can('payloads') && (
        <Action
          key="copy"
          action="copy"
          label="Edit and copy"
          subject={subject}
          run={(feedback) => copy(feedback, job)}
        />
      )}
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
      detail:
        'If the job waits for this event, it goes on. Otherwise the event is kept until the job waits for it.',
      verb: 'Send it',
      fields: [
        events.length > 0
          ? {
              name: 'event',
              label: 'Event',
              choices: Object.fromEntries(events.map((event) => [event, event])),
            }
          : { name: 'event', label: 'Event', isRequired: true },
        { name: 'data', label: 'Data, as JSON', placeholder: 'None', isLong: true },
      ],
      submit: (entered) => write('send', { id, ...entered }),
    });
    return answer && `Sent “${answer.event}” to job ${id}.`;
  }
  return <Action action="send" label="Send an event" subject={`to job ${id}`} run={send} />;
}
