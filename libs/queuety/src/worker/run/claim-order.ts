import { clearTimeout, setTimeout } from 'node:timers';

/** One shard's loop, as the claim order sees it. */
export interface Claimant {
  hasRoom(): boolean;
  wake(): void;
  /** How long the other shards wait for one of its claims. */
  readonly patienceMs: number;
}

/**
 * What a shard's loop is waiting for:
 *
 * - `claim`: it has jobs, and may claim as soon as it is next and has room.
 * - `slot`: it has jobs that its last claim could not take, so it waits until a slot comes free.
 * - `room`: it knows of no jobs, and has stopped watching for them because the worker is full.
 */
type Wish = 'claim' | 'slot' | 'room' | 'nothing';

/**
 * Lets one shard of a worker claim at a time, because each claim counts on all of the free slots. The shard that has gone
 * longest without starting a job is next.
 *
 * Example: 10 slots, and shards A and B each have a backlog. A fills the slots. The first slot that comes free goes to B,
 * and the next to A. If B's server hangs in mid-claim, A goes on after B's `patienceMs`, and B starts none of that claim.
 */
export class ClaimOrder {
  /** The next to claim is first. */
  private readonly wishes = new Map<Claimant, Wish>();
  private holder: Claimant | undefined;
  private timer: NodeJS.Timeout | undefined;

  add(claimant: Claimant): void {
    this.wishes.set(claimant, 'nothing');
  }

  /** Returns whether the claimant may claim now. If not, and it `hasJobs`, it is woken when it may. */
  begin(claimant: Claimant, hasJobs: boolean): boolean {
    if (hasJobs) this.wishes.set(claimant, 'claim');
    if (!this.holder) {
      this.holder = this.findNext() ?? claimant;
      if (this.holder !== claimant) this.holder.wake();
    }
    if (this.holder === claimant) this.wishes.set(claimant, hasJobs ? 'slot' : 'nothing');
    this.watchHolder();
    return this.holder === claimant;
  }

  isHeldBy(claimant: Claimant): boolean {
    return this.holder === claimant;
  }

  /** Whether the claimant has jobs, and will be woken when it may claim them. */
  isInLine(claimant: Claimant): boolean {
    return this.wishes.get(claimant) === 'claim' && !this.isHeldBy(claimant);
  }

  /** With `goesLast`, every other shard comes before this one's next claim. */
  end(claimant: Claimant, goesLast = false): void {
    if (this.holder !== claimant) return;
    const wish = this.wishes.get(claimant)!;
    if (goesLast) this.wishes.delete(claimant);
    this.wishes.set(claimant, wish);
    clearTimeout(this.timer);
    this.holder = this.timer = undefined;
    this.passOn();
  }

  /** For a loop that is about to sleep. */
  wait(claimant: Claimant, wish: Exclude<Wish, 'claim'>): void {
    if (wish === 'slot' && this.wishes.get(claimant) === 'claim') return;
    this.wishes.set(claimant, wish);
  }

  /** For a loop that has failed, has stopped, has nothing to claim, or has taken too long. */
  withdraw(claimant: Claimant): void {
    this.wishes.set(claimant, 'nothing');
    this.end(claimant, true);
  }

  noteFreeSlot(): void {
    for (const [claimant, wish] of this.wishes) if (wish === 'slot') this.wishes.set(claimant, 'claim');
    if (this.holder) this.watchHolder();
    else this.passOn();
  }

  private findNext(): Claimant | undefined {
    for (const [claimant, wish] of this.wishes) if (wish === 'claim' && claimant.hasRoom()) return claimant;
    return undefined;
  }

  private passOn(): void {
    this.holder = this.findNext();
    this.holder?.wake();
    this.watchHolder();
    if (this.holder) return;
    for (const [claimant, wish] of this.wishes) if (wish === 'room' && claimant.hasRoom()) claimant.wake();
  }

  /** A holder has all the time that it needs, unless another shard is waiting. */
  private watchHolder(): void {
    const { holder } = this;
    if (!holder || this.timer) return;
    for (const [claimant, wish] of this.wishes)
      if (wish === 'claim' && claimant !== holder)
        this.timer ??= setTimeout(() => this.withdraw(holder), holder.patienceMs);
  }
}
