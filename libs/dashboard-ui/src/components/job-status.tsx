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

/** The status, and under it the reason why a pending job waits. */
export function JobStatus({
  job: { status, waitingFor, availableAt, isSilent, undo },
}: {
  job: Pick<JobLine, 'status' | 'waitingFor' | 'availableAt' | 'undo'> & { isSilent?: boolean };
}) {
  return (
    <>
      <Badge tone={status} />
      {isSilent && <small class="error">its worker is silent</small>}
      {undo && <small class={undo === 'failed' ? 'error' : undefined}>undo {undo}</small>}
      {waitingFor && (
        <small>
          {waitingFor === 'time' ? `due ${relative(Date.parse(availableAt) - now())}` : REASONS[waitingFor]}
        </small>
      )}
    </>
  );
}

/** A job that was retried by hand has had more attempts than its limit. */
export function attemptsOf({ attempts, maxAttempts }: Pick<JobLine, 'attempts' | 'maxAttempts'>): string {
  return attempts > maxAttempts ? count(attempts) : `${count(attempts)} of ${count(maxAttempts)}`;
}
