import { LINES_KEPT } from '../store/jobs/logs.js';

export type ReportKind = 'log' | 'progress' | 'chunk';

/** Only a chunk is sent with `isPassed`, since its stream can tell whether an earlier run has committed it. */
export type Send<T = unknown> = (isPassed?: boolean) => T;

/**
 * Keeps a replay from repeating what `context.log`, `context.progress` and `context.emit` have reported. Whether a report is a repeat
 * shows only in what the handler does next, so the report is held until then. In `log('a'); await sleep('x', 60)`, the
 * line is dropped if an earlier run has stored `x`, and sent if `x` is new.
 */
export class Reports {
  private lines: (() => unknown)[] = [];
  private chunks: Send[] = [];
  private progress: (() => unknown) | undefined;

  /** `isReplaying` until the run gets further than the earlier runs did. */
  constructor(public isReplaying: boolean) {}

  hold(kind: ReportKind, send: Send): void {
    if (kind === 'progress') this.progress = send;
    else if (kind === 'chunk') this.chunks.push(send);
    else if (this.lines.push(send) > LINES_KEPT) this.lines.shift();
  }

  /** The handler has reached a call or an outcome that is stored, so an earlier run has made the same reports. */
  dropRepeats(): void {
    if (!this.isReplaying) return;
    for (const send of this.chunks) send(true);
    this.drop();
  }

  drop(): void {
    this.lines = [];
    this.chunks = [];
    this.progress = undefined;
  }

  /** Sends what is held. From here on, the run does what no earlier run has done. */
  catchUp(): void {
    const { lines, chunks, progress } = this;
    this.isReplaying = false;
    this.drop();
    for (const send of [...lines, ...chunks]) send();
    progress?.();
  }
}
