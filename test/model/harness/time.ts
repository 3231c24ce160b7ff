import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers';
import timerPromises from 'node:timers/promises';

const real = { ...timers };
const EPOCH = Date.UTC(2030, 0, 1);
/** A sleep of up to this length is a pause before another try, such as after a deadlock. It ends at once. */
const LONGEST_PAUSE_MS = 100;
/** In real time. It turns a statement that waits for a lock for ever into a failure. */
const LONGEST_STATEMENT_MS = 30_000;

const BRIEF_MS = 500;

interface Timer {
  at: number;
  action(): void;
}

/**
 * Simulated time, which stands still while any process has work to do. Timeouts, heartbeats and chores all follow it,
 * so a seed never sleeps, and a slow machine changes nothing that Queuety can measure.
 */
export class Time {
  /** Milliseconds since the seed began. */
  now = 0;
  private readonly timers = new Set<Timer>();
  private readonly restorers: (() => void)[] = [];
  private working = 0;
  private onIdle: (() => void) | undefined;

  /** Replaces Node's timers, its clocks and `Math.random` until `restore`. The global timers, which Vitest uses, stay real. */
  constructor(random: () => number) {
    const nextTurn = () => this.holdFor(new Promise((resolve) => real.setImmediate(resolve)));
    this.replace(Math, 'random', random);
    this.replace(Date, 'now', () => this.epochMs);
    this.replace(performance, 'now', () => this.now);
    this.replace(performance, 'eventLoopUtilization', () => ({ idle: 0, active: 0, utilization: 0 }));
    this.replace(timers, 'setTimeout', (action, ms, ...args) => this.setTimer(() => action(...args), ms));
    this.replace(timers, 'clearTimeout', (timer) => this.timers.delete(timer) || real.clearTimeout(timer));
    this.replace(timers, 'setImmediate', (action) => void nextTurn().then(action));
    this.replace(timerPromises, 'setImmediate', nextTurn);
    this.replace(timerPromises, 'setTimeout', (ms) =>
      ms > LONGEST_PAUSE_MS ? this.sleep(ms) : nextTurn().then(() => void (this.now += Math.ceil(ms))),
    );
    syncBuiltinESMExports();
  }

  get epochMs() {
    return EPOCH + this.now;
  }

  /** The simulated time of a date from the database. */
  of(date: Date) {
    return date.getTime() - EPOCH;
  }

  restore() {
    for (const restore of this.restorers.toReversed()) restore();
    syncBuiltinESMExports();
  }

  sleep(ms: number, signal?: AbortSignal) {
    return new Promise<void>((resolve, reject) => {
      signal?.throwIfAborted();
      signal?.addEventListener('abort', () => reject(signal.reason), { once: true });
      this.setTimer(resolve, ms);
    });
  }

  /** Keeps the time from moving until real work, such as a statement, has ended. */
  holdFor<T>(work: Promise<T>): Promise<T> {
    this.working++;
    return work.finally(() => --this.working === 0 && this.onIdle?.());
  }

  /** For real work that may also need a timer, and so must not keep the time from moving for long. */
  holdBrieflyFor(work: Promise<unknown>) {
    let timer;
    const patience = new Promise((resolve) => (timer = real.setTimeout(resolve, BRIEF_MS)));
    return this.holdFor(Promise.race([work, patience])).finally(() => real.clearTimeout(timer));
  }

  /** Resolves when every process waits for a timer. */
  async settle() {
    let isOverdue = false;
    const watchdog = real.setTimeout(() => ((isOverdue = true), this.onIdle?.()), LONGEST_STATEMENT_MS);
    try {
      for (;;) {
        await new Promise((resolve) => real.setImmediate(resolve));
        if (this.working === 0) return;
        if (isOverdue)
          throw new Error('A statement never ended, or is tried again and again. It may wait for a lock.');
        await new Promise<void>((resolve) => (this.onIdle = resolve));
      }
    } finally {
      real.clearTimeout(watchdog);
    }
  }

  /** Jumps ahead, and fires the timers that are then due. To a process, it is as if its event loop had been late. */
  jump(ms: number) {
    this.now += ms;
    const due = [...this.timers].filter(({ at }) => at <= this.now).toSorted((a, b) => a.at - b.at);
    for (const timer of due) if (this.timers.delete(timer)) timer.action();
  }

  private setTimer(action: () => void, ms: number) {
    const timer = { at: this.now + ms, action, ref: () => timer, unref: () => timer };
    this.timers.add(timer);
    return timer;
  }

  replace(owner: object, name: string, replacement: string | ((...args: any[]) => unknown)) {
    const original = owner[name];
    owner[name] = replacement;
    this.restorers.push(() => (owner[name] = original));
  }
}
