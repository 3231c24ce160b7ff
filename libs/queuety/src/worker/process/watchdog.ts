import { clearInterval, setInterval } from 'node:timers';
import { Worker as Thread } from 'node:worker_threads';

const TICK_MS = 100;
const PULSE = 0;
const LIMIT = 1;
const INT32_MAX = 2 ** 31 - 1;

/**
 * Runs in a thread of its own. It counts its own ticks rather than reading a clock, so that a process that
 * was suspended as a whole is not mistaken for one that is stuck. It is text, so that it needs no file path.
 */
const THREAD = `
  const { workerData: shared } = require('node:worker_threads');
  let pulse;
  let blockedMs = 0;
  setInterval(() => {
    const latest = Atomics.load(shared, ${PULSE});
    const limitMs = Atomics.load(shared, ${LIMIT});
    blockedMs = latest === pulse ? blockedMs + ${TICK_MS} : 0;
    pulse = latest;
    if (limitMs === 0 || blockedMs <= limitMs + ${2 * TICK_MS}) return;
    require('node:fs').writeSync(2, '[Queuety] The event loop has been blocked for longer than the timeout ' +
      'of every running job. Ending the process, so that its jobs can be recovered.\\n');
    process.kill(process.pid, 'SIGKILL');
    // The first process of a container cannot be signalled from inside it.
    const session = new (require('node:inspector').Session)();
    session.connectToMainThread();
    session.post('Runtime.evaluate', { expression: 'process.reallyExit(1)' });
  }, ${TICK_MS});
`;

/** Ends the process when one unbroken block of the event loop outlasts the timeout of every running job. */
export class Watchdog {
  private readonly shared = new Int32Array(new SharedArrayBuffer(8));
  private readonly thread = new Thread(THREAD, {
    eval: true,
    workerData: this.shared,
    execArgv: [],
    env: {},
  });
  private readonly timer = setInterval(() => this.tick(), TICK_MS);
  private running: Iterable<{ timeoutMs: number }> = [];

  constructor() {
    this.thread.unref();
    this.timer.unref();
  }

  watch(running: Iterable<{ timeoutMs: number }>): void {
    this.running = running;
  }

  /** For a job that is about to run, and may block before the next tick. */
  allow(timeoutMs: number): void {
    if (timeoutMs === this.shared[LIMIT]) Atomics.add(this.shared, PULSE, 1);
    else this.tick();
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    await this.thread.terminate();
  }

  private tick(): void {
    let longest = 0;
    for (const { timeoutMs } of this.running) longest = Math.max(longest, timeoutMs);
    Atomics.store(this.shared, LIMIT, Math.min(longest, INT32_MAX));
    Atomics.add(this.shared, PULSE, 1);
  }
}
