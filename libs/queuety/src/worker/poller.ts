import { performance } from 'node:perf_hooks';
import { isDeepStrictEqual } from 'node:util';
import {
  findReadyQueues,
  type Poll,
  pollStatement,
  type PollSearch,
  type ServerState,
} from '../store/claim/poll.js';
import type { WorkerScope } from '../store/claim/scope.js';
import { DueBacklog } from '../store/jobs/due-backlog.js';
import { promoteDue } from '../store/jobs/promote-due.js';
import { type Controls, readControls, UNREAD_CONTROLS } from '../store/limits/controls.js';
import { wakeAllLimits } from '../store/limits/wake-limits.js';
import type { Sql } from '../store/sql.js';
import type { HookRunner } from './hook-runner.js';
import { PollChores } from './poll-chores.js';
import { PollDepth } from './poll-depth.js';
import { PollTiming } from './poll-timing.js';
import { MOST_QUEUES, ReadyQueues } from './ready-queues.js';
import type { Runtime } from './runtime.js';

/** More than any answer is delayed by, and less than matters to a limit. */
const CLOCK_STEP_MS = 15_000;

/** A poll that has been prepared, to be sent alone or behind a claim. */
export interface PendingPoll {
  statement: Sql;
  search: PollSearch;
}

/** What one worker knows of the work that there is, and how it finds out more. */
export class Poller {
  readonly queues: ReadyQueues;
  readonly timing: PollTiming;
  controls: Controls = UNREAD_CONTROLS;
  /** How many jobs a wait list had to offer when some were last read. */
  jobsPerList = 4;
  /** Whether the last poll showed incoming jobs. */
  seesIncoming = false;
  private readonly chores: PollChores;
  private readonly depth = new PollDepth();
  private readonly backlog = new DueBacklog();
  private lastFound = '';
  /** The database's time, less the injected clock's. */
  private lead: number | undefined;
  /** By the database's clock. */
  private limitOpensAt = Infinity;
  private jobFallsDueAt = Infinity;

  constructor(
    private readonly runtime: Runtime,
    private readonly hooks: HookRunner,
    strictOrder: readonly string[] | null,
    /** Jobs that were claimed ahead under the old controls must not start. */
    private readonly onNewControls: () => void,
  ) {
    this.chores = new PollChores(runtime.store);
    this.queues = new ReadyQueues(strictOrder);
    this.timing = new PollTiming(runtime.settings.sleepMs, () => runtime.store.hearsOthers);
  }

  get serverNow(): number {
    return this.runtime.clock.now() + (this.lead ?? 0);
  }

  get isLimitOpen(): boolean {
    return this.limitOpensAt <= this.serverNow;
  }

  get seesWork(): boolean {
    return !this.queues.isEmpty || this.isLimitOpen;
  }

  /** Where the cursor of a newly found queue starts. */
  get afterId(): number | undefined {
    return this.depth.afterId(performance.now());
  }

  /** Whether a poll can travel behind a claim. One that may be costly is timed, and so goes alone. */
  get canShareTrip(): boolean {
    return this.depth.isKnownCheap(performance.now()) && this.controls !== UNREAD_CONTROLS;
  }

  isDue(hasRoom: boolean): boolean {
    return this.timing.msUntilPoll(hasRoom) <= 0 || this.jobFallsDueAt <= this.serverNow;
  }

  msUntilDue(hasRoom: boolean): number {
    const changeMs = Math.min(hasRoom ? this.limitOpensAt : Infinity, this.jobFallsDueAt) - this.serverNow;
    // A change that is overdue and still has not come is waiting for something else.
    return Math.max(
      1,
      Math.min(this.timing.msUntilPoll(hasRoom), changeMs > -1 ? Math.ceil(changeMs) : Infinity),
    );
  }

  pollFullyNow(): void {
    this.timing.pollNow();
    this.depth.pollFullyNext();
    this.chores.hurry();
  }

  /** With `isComplete`, the limits that were open have all been dealt with. */
  noteNextWake(at: number, isComplete = true): void {
    this.limitOpensAt = Math.min(at, isComplete && this.isLimitOpen ? Infinity : this.limitOpensAt);
  }

  noteRoundTrip(milliseconds: number): void {
    this.depth.noteRoundTrip(milliseconds);
  }

  prepare({ workerId, scope }: WorkerScope): PendingPoll {
    const { paused } = this.controls;
    const search = {
      workerId,
      scope,
      excluded: [...paused, ...(scope.except ?? []), ...this.queues.names],
      afterId: this.afterId,
    };
    this.timing.notePoll();
    return { search, statement: pollStatement(search, paused, this.hooks.targets) };
  }

  /** Returns whether it made delayed jobs ready. */
  async poll(worker: WorkerScope): Promise<boolean> {
    for (;;) {
      const { statement, search } = this.prepare(worker);
      const began = performance.now();
      const [poll] = await this.runtime.store.read((session) => session.all<Poll>(statement));
      const ended = performance.now();
      this.timing.noteCost(ended - began);
      this.depth.notePoll(search.afterId === undefined, ended - began, poll!.lastId ?? 0, ended);
      if (await this.takeState(poll!)) return this.take(poll!, search);
    }
  }

  /** Returns false if the controls have changed, so that whatever came with this answer is out of date. */
  async takeState({ now, revision }: ServerState): Promise<boolean> {
    const { store, clock } = this.runtime;
    const hasGoneBack = this.lead !== undefined && now < this.serverNow - CLOCK_STEP_MS;
    // The limits sleep until times that are now far off.
    if (hasGoneBack) await wakeAllLimits(store);
    this.lead = now - clock.now();
    if (revision === this.controls.revision) return (this.endThrottles(now), true);
    // A queue that is resumed has old jobs.
    this.depth.pollFullyNext();
    const began = performance.now();
    const before = this.controls;
    const controls = await store.read((session) => readControls(session, revision));
    this.noteRoundTrip(performance.now() - began);
    // This worker may have put a limit back to sleep under its old number, just after the change had woken it.
    const isChanged = !isDeepStrictEqual(
      [before.overrides, before.rates],
      [controls.overrides, controls.rates],
    );
    if (isChanged && before !== UNREAD_CONTROLS) await wakeAllLimits(store);
    this.controls = controls;
    this.onNewControls();
    return false;
  }

  /** Notes what there is to do, and moves one chunk of the jobs that are due. Returns whether there were any. */
  async take(poll: Poll, search: PollSearch): Promise<boolean> {
    const { store } = this.runtime;
    if (poll.queue !== null) await this.addQueues(poll.queue, search);
    this.seesIncoming = poll.incomingId !== null;
    if (poll.hookId !== null) this.hooks.expect();
    this.limitOpensAt = poll.nextWakeAt ?? Infinity;
    const isDue = (poll.nextDueAt ?? Infinity) <= poll.now;
    this.jobFallsDueAt = isDue ? Infinity : (poll.nextDueAt ?? Infinity);
    const hasAttended = await this.chores.attend(poll);
    const hasPromoted = (isDue && (await promoteDue(store, poll.now, this.backlog)) > 0) || hasAttended;
    if (hasPromoted) this.timing.pollNow();
    return hasPromoted;
  }

  private endThrottles(now: number): void {
    const { throttled } = this.controls;
    const lasting = [...throttled].filter(([, until]) => until > now);
    if (lasting.length < throttled.size) this.controls = { ...this.controls, throttled: new Map(lasting) };
  }

  /** Going on from the last find gives every queue a turn, also when there are too many to hold at once. */
  private async addQueues(first: string, search: PollSearch): Promise<void> {
    const room = MOST_QUEUES - this.queues.names.length;
    const from = this.lastFound > first && !search.scope.queues ? this.lastFound : first;
    this.queues.add(first, search.afterId);
    if (search.afterId !== undefined || search.scope.queues?.length === 1) return;
    const more = await this.runtime.store.read((session) =>
      findReadyQueues(session, search, from, Math.max(room, 1)),
    );
    for (const queue of more) this.queues.add(queue);
    this.lastFound = more.at(-1) ?? '';
  }
}
