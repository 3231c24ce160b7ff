import { performance } from 'node:perf_hooks';

const WINDOW_MS = 200;
const BUSY_SHARE = 0.75;

/** Whether this process has lately had too little idle time to be quick with a new job. */
export class LoopLoad {
  private start = performance.eventLoopUtilization();
  private wasBusy = false;

  get isBusy(): boolean {
    const { idle, active, utilization } = performance.eventLoopUtilization(this.start);
    if (idle + active >= WINDOW_MS) {
      this.wasBusy = utilization > BUSY_SHARE;
      this.start = performance.eventLoopUtilization();
    }
    return this.wasBusy;
  }
}
