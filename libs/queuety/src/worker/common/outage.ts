import { performance } from 'node:perf_hooks';
import { formatDuration } from '../../core/duration.js';
import { summarize } from '../../core/job-error.js';
import type { Log } from '../../core/log.js';

const REMINDER_MS = 60_000;

/** Keeps a run of failures to a warning at its start, an error each minute, and a line at its end. */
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

  /** Returns how long to wait before the next try. `consequence` says what is held up meanwhile. */
  note(error: unknown, consequence = ''): number {
    const now = performance.now();
    if (this.since === undefined || now - this.loggedAt > REMINDER_MS) {
      const cause = `${consequence}${summarize(error)}`;
      if (this.since === undefined)
        this.log.warn(`${this.activity} failed, and will be tried until it works. ${cause}`);
      else
        this.log.error(`${this.activity} has been failing for ${formatDuration(this.durationMs)}. ${cause}`);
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
