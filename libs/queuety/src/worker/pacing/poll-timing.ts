import { performance } from 'node:perf_hooks';

// When a worker asks the database for work:
//
//   The worker                                 polls every   and reads the newest jobs every
//   has no free slot                           500 ms
//   is working through a backlog               10 ms
//   watches, and had a job in the last 10 s    50 ms         10 ms, unless it is notified of jobs
//   watches                                    `sleep`
//   waits while another worker watches         never
//
// It also polls when it becomes the watcher, when a delayed job falls due, and when it is told of a change that is
// not a ready job. These are real pauses, so they do not follow the clock that tests move.

const FULL_MS = 500;
const BACKLOG_MS = 10;
const ACTIVE = { pollMs: 50, glanceMs: 10, forMs: 10_000 };
/** A waiting worker still runs the jobs that its own process dispatches. Then a rare poll keeps its floor fresh. */
const WAITING_BUT_USED_MS = 1000;
/** However slow the database is to answer, a pause is this many times as long as a poll, up to a second. */
const COST_FACTOR = { idle: 2, backlog: 10 };

export type Activity = 'full' | 'backlog' | 'watching' | 'waiting';

export class PollTiming {
  private polledAt = -Infinity;
  private glancedAt = -Infinity;
  private workedAt = -Infinity;
  private costMs = 0;

  constructor(
    private readonly sleepMs: number,
    private readonly isNotified: () => boolean,
  ) {}

  msUntilPoll(activity: Activity): number {
    if (this.polledAt === -Infinity) return 0;
    const leastMs = Math.min(this.costMs * COST_FACTOR[activity === 'backlog' ? 'backlog' : 'idle'], 1000);
    return this.polledAt + Math.max(this.pauseMs(activity), leastMs) - performance.now();
  }

  /** A glance reads only the newest jobs, and costs a fraction of a poll. */
  msUntilGlance(activity: Activity): number {
    if (activity !== 'watching' || !this.isActive || this.isNotified()) return Infinity;
    return this.glancedAt + Math.max(ACTIVE.glanceMs, this.costMs) - performance.now();
  }

  pollNow(): void {
    this.polledAt = -Infinity;
  }

  /** Called before the poll, so that a `pollNow` while it is under way asks for another. */
  notePoll(): void {
    this.polledAt = this.glancedAt = performance.now();
  }

  noteGlance(): void {
    this.glancedAt = performance.now();
  }

  /** One slow answer may have been the event loop's fault, so the cost rises gradually. */
  noteCost(milliseconds: number): void {
    this.costMs = Math.min(milliseconds, this.costMs * 1.5 + 0.5);
  }

  noteWork(): void {
    this.workedAt = performance.now();
  }

  private get isActive(): boolean {
    return performance.now() - this.workedAt < ACTIVE.forMs;
  }

  private pauseMs(activity: Activity): number {
    if (activity === 'full') return FULL_MS;
    if (activity === 'waiting') return this.workedAt > this.polledAt ? WAITING_BUT_USED_MS : Infinity;
    if (activity === 'backlog') return Math.min(BACKLOG_MS, this.sleepMs);
    return Math.min(this.isActive ? ACTIVE.pollMs : Infinity, this.sleepMs);
  }
}
