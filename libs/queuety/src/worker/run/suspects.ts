import type { Clock } from '../../core/clock.js';
import type { FetchedJob } from '../../store/jobs/fetched-job.js';
import type { Attempt } from './attempt.js';

// A crash costs every job of the worker an attempt, and nothing shows which one caused it. So a job that has been lost
// before makes its last attempt alone: if one job kills the worker among 99, each of the 100 gets its last attempt by
// itself, and only the one is buried. Crashes come early, so a job counts as alone beside those that have run for a while.

const ALONE_MS = 10_000;
type Suspect = { job: Pick<FetchedJob, 'losses'>; isLastAttempt: boolean };

export const mustRunAlone = ({ job, isLastAttempt }: Suspect): boolean => job.losses > 0 && isLastAttempt;

/** Keeps the jobs that may have killed a worker apart from those that a crash would bury. */
export class Suspects {
  private alone: { attempt: Attempt; until: number } | undefined;
  /** When the worker began to make room for a job that must run alone. */
  private clearingSince: number | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly running: ReadonlySet<Attempt>,
  ) {}

  /** Whether the worker must take no job for now. */
  get isHoldingBack(): boolean {
    const now = this.clock.now();
    if (this.alone && this.running.has(this.alone.attempt) && now < this.alone.until) return true;
    return this.isClearing && this.running.size > 0 && now < this.clearingSince! + ALONE_MS;
  }

  /** While this is true the worker only leases jobs, because a job that it claimed outright would start too. */
  get isClearing(): boolean {
    return this.clearingSince !== undefined;
  }

  /** Whether the running jobs, if there are any, have run for long enough not to count as company. */
  get isClear(): boolean {
    return this.running.size === 0 || (this.isClearing && !this.isHoldingBack);
  }

  noteStart(attempt: Attempt, suspect: Suspect): void {
    if (mustRunAlone(suspect)) this.alone = { attempt, until: this.clock.now() + ALONE_MS };
  }

  /** For after each round that had a free slot. `isSuspectNext` says that a job waits to have the worker to itself. */
  noteRound(isSuspectNext: boolean): void {
    this.clearingSince = isSuspectNext ? this.clock.now() : undefined;
  }
}
