import { type JobLine, now } from '../data/api.js';
import { count, relative } from '../data/format.js';
import { Badge } from './marks.js';

const REASONS = {
  event: 'waits for an event',
  job: 'after another job',
  order: 'behind an earlier job',
  bulk: 'gathering for a bulk call',
  'rate-limit': 'rate limited',
  concurrency: 'concurrency limit',
  budget: 'cost budget',
  pause: 'queue paused',
  handler: 'no such handler',
  worker: 'waits for a worker',
};

type Job = Pick<JobLine, 'status' | 'waitingFor' | 'availableAt' | 'undo' | 'isSuspended'>;

function reasonOf({ waitingFor, availableAt, isSuspended }: Job): string | null {
  if (waitingFor === 'time') return `due ${relative(Date.parse(availableAt) - now())}`;
  if (waitingFor === 'job' && isSuspended) return 'waits for its children';
  return waitingFor && REASONS[waitingFor];
}

/** The status, and under it the reason why a pending job waits. */
export function JobStatus({ job }: { job: Job & { isSilent?: boolean } }) {
  const { status, waitingFor, isSilent, undo } = job;
  return (
    <>
      <Badge tone={status} />
      {isSilent && <small class="error">its worker is silent</small>}
      {undo && <small class={undo === 'failed' ? 'error' : undefined}>undo {undo}</small>}
      {waitingFor && <small>{reasonOf(job)}</small>}
    </>
  );
}

/** A job that was retried by hand has had more attempts than its limit. */
export function attemptsOf({ attempts, maxAttempts }: Pick<JobLine, 'attempts' | 'maxAttempts'>): string {
  return attempts > maxAttempts ? count(attempts) : `${count(attempts)} of ${count(maxAttempts)}`;
}
