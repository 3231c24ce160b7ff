import { performance } from 'node:perf_hooks';
import { formatDuration } from '../../core/duration.js';
import { summarize } from '../../core/job-error.js';
import type { Log } from '../../core/log.js';

const REMINDER_MS = 60_000;

/** Keeps a run of failures to a line at its start, one a minute, and one at its end. */
export class Outage {
  private since: number | undefined;
  private loggedAt = 0;
  private failures = 0;

  constructor(
    private readonly log: Log,
    private readonly activity: string,
  ) {}

  get durationMs(): number {
    return this.since === undefined ? 0 : performance.now() - this.since;
  }

  /** Gives how long to wait before the next try. */
  note(error: unknown): number {
    const now = performance.now();
    if (this.since === undefined || now - this.loggedAt > REMINDER_MS) {
      this.log.warn(`${this.activity} failed, and will be tried until it works. ${summarize(error)}`);
      this.loggedAt = now;
    }
    this.since ??= now;
    return Math.min(25 * 2 ** this.failures++, 1000) * (0.5 + Math.random() / 2);
  }

  resetBackoff(): void {
    this.failures = 0;
  }

  end(): void {
    if (this.since === undefined) return;
    this.log.log(`${this.activity} works again, after ${formatDuration(this.durationMs)}.`);
    this.since = undefined;
    this.resetBackoff();
  }
}
