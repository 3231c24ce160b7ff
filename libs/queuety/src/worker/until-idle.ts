import { foldTotals } from '../store/jobs/totals.js';
import { finishCascades } from '../store/lifecycle/finish-cascades.js';
import { parkNeglectedLimits } from '../store/limits/park-limits.js';
import { recoverJobsNow } from '../store/recovery/recover.js';
import { exhaust } from './chores/maintenance.js';
import type { Loop, Round } from './loop/loop.js';
import type { Parts } from './loop/parts.js';

/** Ready jobs that cannot be claimed in this many rounds are some other worker's. */
const FRUITLESS_ROUNDS = 3;
const PAUSE_MS = 5;
/** A shard that is idle keeps looking for as long as another shard's jobs may dispatch to it. */
const LONGEST_PAUSE_MS = 100;

/** For a flush, or a worker that claims once. It is gone before the chores would come round, so it does those that its own work depends on. */
export class UntilIdle {
  private wasDrained = false;
  private fruitlessRounds = 0;

  constructor(
    private readonly parts: Parts,
    private readonly loop: Loop,
    private readonly isClaiming: () => boolean,
  ) {}

  /** How long to wait before the next try at jobs that could not be claimed. */
  get pauseMs(): number {
    return Math.min(this.fruitlessRounds * PAUSE_MS, LONGEST_PAUSE_MS);
  }

  async beforeRound(hasEnrolled: boolean): Promise<void> {
    const { runtime, poller } = this.parts;
    if (hasEnrolled) {
      await recoverJobsNow(runtime.store);
      await parkNeglectedLimits(runtime.store);
      await exhaust(foldTotals(runtime.store), () => !this.isClaiming());
      await runtime.subscriptions.review();
      await runtime.schedules.declare();
      await runtime.schedules.fireDue();
    }
    this.wasDrained = this.loop.isDrained;
    if (!this.wasDrained || !this.isClaiming()) return;
    // A job that was dispatched and not awaited is due too.
    await runtime.dispatchesStored();
    await this.finishCascades();
    poller.pollThoroughlyNow();
  }

  /** Returns whether nothing is due or running any more. */
  async isIdleAfter({ hasProgressed, started, sawNothing }: Round): Promise<boolean> {
    // A claim that starts nothing may have met a stopped batch, which is cancelled much faster in pieces.
    if (hasProgressed && started === 0) await this.finishCascades();
    const isFruitless = this.wasDrained && this.loop.isDrained && !hasProgressed;
    this.fruitlessRounds = isFruitless ? this.fruitlessRounds + 1 : 0;
    const { claimOrder } = this.parts;
    if (claimOrder.isInLine(this.loop) || claimOrder.isHeldBy(this.loop)) return false;
    return isFruitless && (sawNothing || this.fruitlessRounds >= FRUITLESS_ROUNDS);
  }

  private finishCascades(): Promise<void> {
    return exhaust(finishCascades(this.parts.runtime.store), () => !this.isClaiming());
  }
}
