import { performance } from 'node:perf_hooks';
import { getHeapStatistics } from 'node:v8';
import type { Capacity } from '../store/limits/candidates.js';
import { ContainerMemory } from './container-memory.js';
import type { Slots } from './slots.js';
import { type CheckedWorkerOptions, DEFAULT_CONCURRENCY } from './worker-options.js';

export const MIB = 2 ** 20;

/** Jobs are claimed ahead for the slots that will come free during the next few rounds, within these bounds. */
const AHEAD = { rounds: 3, leastMs: 20, mostMs: 75 };
/** A job holds its permits while it waits for a slot. So less is claimed ahead for a while after a limit was full. */
const AT_FULL_LIMIT = { mostMs: 30, forMs: 2000 };
/** With a hundred slots, this still makes two statements of the completions. */
const MOST_AHEAD = 1850;
/** How quickly the count of recent endings fades. */
const RECENT_MS = 100;
const NEAR_MEMORY = 0.9;
const MEMORY_FRESH_MS = 20;

/** A payload is in memory several times over while it is read and decoded. */
const PAYLOAD_BUDGET = getHeapStatistics().heap_size_limit / 16;

export interface Room extends Omit<Capacity, 'mayRunAlone'> {
  /** How many jobs to ask for. */
  wanted: number;
  payloadBytes: number;
}

/** Works out how much more a worker can take on. */
export class CapacityGauge {
  private readonly concurrency: number;
  private readonly memoryLimit: number;
  private readonly container = new ContainerMemory();
  private memory = { isShort: false, until: 0 };
  /** Moving averages. */
  private runMs: number | undefined;
  private roundMs = 0;
  private limitWasFullAt = -Infinity;
  private recent = { endings: 0, at: 0 };
  /** Of the last jobs that were taken: whether all could wait for a slot, and their mean size. */
  private last = { mayWait: true, payloadBytes: 0 };

  constructor(
    private readonly slots: Slots,
    private readonly options: CheckedWorkerOptions,
  ) {
    this.concurrency = options.concurrency ?? DEFAULT_CONCURRENCY;
    // Without a limit, Node returns 0 or a number near 2 ** 64.
    const constrained = process.constrainedMemory() || Infinity;
    this.memoryLimit = Math.min(
      (options.maxMemory ?? Infinity) * MIB,
      Number.isSafeInteger(constrained) ? constrained : Infinity,
    );
  }

  noteEnding(runMs: number): void {
    this.runMs = (this.runMs ?? runMs) * 0.95 + runMs * 0.05;
    this.recent.endings++;
  }

  noteRound(milliseconds: number, turnedAway: number): void {
    if (turnedAway > 0) this.limitWasFullAt = performance.now();
    this.roundMs = this.roundMs * 0.8 + milliseconds * 0.2;
  }

  noteTaken(mayWait: boolean, payloadBytes: number): void {
    this.last = { mayWait, payloadBytes };
  }

  /** For when jobs that were claimed ahead have found no slot. */
  forgetTurnover(): void {
    this.recent.endings = 0;
  }

  /** `allowance` is how many more attempts the worker may make in its life. */
  room(allowance: number): Room {
    const { running, waiting, costUnits: cost, payloadBytes: bytes } = this.slots;
    const { maxCostUnits = Infinity, once } = this.options;
    const isIdle = running.size === 0;
    const payloadBytes = PAYLOAD_BUDGET - bytes;
    const fitting = Math.min(
      allowance - waiting.length,
      Math.floor(payloadBytes / (this.last.payloadBytes + 1)),
    );
    const isShort = this.isShortOfMemory();
    const open = isShort || cost >= maxCostUnits ? 0 : this.concurrency - running.size;
    const freeSlots = Math.max(Math.min(open, fitting), isIdle && allowance > 0 ? 1 : 0);
    const mayClaimAhead = !once && !isShort && maxCostUnits === Infinity && this.last.mayWait;
    const ahead = mayClaimAhead
      ? Math.max(0, Math.min(this.turnover() - waiting.length, fitting - freeSlots))
      : 0;
    return {
      wanted: freeSlots + ahead,
      freeSlots,
      ahead,
      costUnits: maxCostUnits - cost,
      isIdle,
      payloadBytes,
    };
  }

  /**
   * The slots that will come free soon: 10 slots of 10 ms jobs free 20 in 20 ms, and slots of minute-long jobs none.
   * It is also bounded by what has really ended of late, since slow jobs may have taken the slots meanwhile.
   */
  private turnover(): number {
    const now = performance.now();
    this.recent = { endings: this.recent.endings * Math.exp((this.recent.at - now) / RECENT_MS), at: now };
    const { mostMs } = now - this.limitWasFullAt < AT_FULL_LIMIT.forMs ? AT_FULL_LIMIT : AHEAD;
    const soonMs = Math.min(Math.max(AHEAD.rounds * this.roundMs, AHEAD.leastMs), mostMs);
    const expected = (this.concurrency * soonMs) / (this.runMs ?? Infinity);
    return Math.floor(Math.min(expected, this.recent.endings * 2, MOST_AHEAD));
  }

  private isShortOfMemory(): boolean {
    if (performance.now() > this.memory.until) {
      const isShort =
        (this.memoryLimit < Infinity && process.memoryUsage.rss() > this.memoryLimit * NEAR_MEMORY) ||
        this.container.isFullerThan(NEAR_MEMORY);
      this.memory = { isShort, until: performance.now() + MEMORY_FRESH_MS };
    }
    return this.memory.isShort;
  }
}
