import { performance } from 'node:perf_hooks';
import { isDeepStrictEqual } from 'node:util';
import { digest } from '../../core/digest.js';
import { type Log } from '../../core/log.js';
import { printable } from '../../core/printable.js';
import type { Settings } from '../../core/settings.js';
import type { Session } from '../../db/driver.js';
import {
  hasWaitingWork,
  type NewestJob,
  newestJobs,
  type Poll,
  pollStatement,
  type ServerState,
} from '../../store/claim/poll.js';
import { type Scope, serves, servesQueue, type WorkerScope } from '../../store/jobs/scope.js';
import { DueBacklog } from '../../store/lifecycle/due-backlog.js';
import { promoteDue } from '../../store/lifecycle/promote-due.js';
import {
  type Controls,
  readControls,
  UNREAD_CONTROLS,
  wakeForControls,
} from '../../store/limits/controls.js';
import { wakeAllLimits } from '../../store/limits/wake-limits.js';
import { isPending, State } from '../../store/schema/job-state.js';
import type { Store } from '../../store/store.js';
import type { HookTargets } from '../../store/workers/hooks.js';
import { LeasedTurns } from '../../store/workers/leased-turns.js';
import { type Service, serviceName } from '../chores/chore-duty.js';
import { QueueFinder } from './find-queues.js';
import { LoopLoad } from './loop-load.js';
import { PollChores } from './poll-chores.js';
import { type Activity, PollTiming } from './poll-timing.js';
import { ReadyQueues } from './ready-queues.js';
import { type Watch, WatchTurn } from './watch-turn.js';

/** A reading this far behind the expected time means that the database's clock has gone back. No reply is that late. */
const CLOCK_STEP_MS = 15_000;
/** The worker wakes at least this often, because the clock may jump and so move every due time. */
const LONGEST_SLEEP_MS = 1000;
/** With more new jobs than this since the last glance, the worker polls. */
const JOBS_PER_GLANCE = 20;

/** What one worker knows of the work that there is, and how it finds out more. `poll-timing.ts` says when. */
export class Poller {
  readonly queues: ReadyQueues;
  controls: Controls = UNREAD_CONTROLS;
  /** How many jobs a wait list had to offer when some were last read. */
  jobsPerList = 4;
  /** Whether the worker has learnt of incoming jobs since it last looked for them. */
  seesIncoming = false;
  private readonly store: Store;
  private readonly timing: PollTiming;
  private readonly finder: QueueFinder;
  private readonly chores: PollChores;
  private readonly backlog = new DueBacklog();
  private readonly load = new LoopLoad();
  private turn: WatchTurn | undefined;
  private offered: { terms: unknown; watch: Watch } | undefined;
  /** The newest job that a poll or a glance has seen. */
  private lastId = 0;
  private missingKeys = '';
  /** The database's time, less the injected clock's. */
  private lead: number | undefined;
  /** By the database's clock. */
  private limitOpensAt = Infinity;
  private jobFallsDueAt = Infinity;

  constructor(
    private readonly runtime: Service & { store: Store; settings: Settings; log: Log },
    private readonly hooks: { readonly targets: HookTargets; expect(): void },
    private readonly strictOrder: readonly string[] | null,
    /** Jobs that were claimed ahead under the old controls must not start. */
    private readonly onNewControls: (before: Controls) => void,
    /** Ends the worker's sleep. */
    private readonly wake: () => void,
  ) {
    const { store, settings } = runtime;
    this.store = store;
    this.chores = new PollChores(store, settings.maxPayloadBytes);
    this.queues = new ReadyQueues(strictOrder);
    this.finder = new QueueFinder(store, this.queues);
    this.timing = new PollTiming(settings.sleepMs, () => store.hearsOthers);
  }

  get serverNow(): number {
    return this.store.clock.now() + (this.lead ?? 0);
  }

  /** Whether a limit's `wake_at` has come, as far as this worker knows, so that held jobs may fit. */
  get isLimitOpen(): boolean {
    return this.limitOpensAt <= this.serverNow;
  }

  get seesWork(): boolean {
    return !this.queues.isEmpty || this.isLimitOpen;
  }

  /** Another worker watches for this one, which meanwhile does not poll. */
  get isWaiting(): boolean {
    return this.turn?.isWaiting ?? false;
  }

  /**
   * Says for which jobs the worker has room now, if any. It offers to watch for those, unless it has a backlog or a busy
   * event loop. Then it polls only for itself, and leaves the turn to a worker that can start a new job sooner.
   */
  watch(worker: WorkerScope | undefined): void {
    this.turn ??= new WatchTurn(
      async () =>
        (await this.store.driver()).watchTurns?.((run, handOvers) => new LeasedTurns(run, handOvers)),
      (isHandOver) => {
        // A watcher usually hands over because jobs keep coming.
        if (isHandOver) this.timing.noteWork();
        this.timing.pollNow();
        this.wake();
      },
    );
    // A process is also busy while it boots, and a hand-over then would only set the next watcher glancing.
    const isBusy = this.load.isBusy && this.timing.hasWorkedLately;
    const canWatch = worker && !isBusy && !this.queues.hasBacklog(worker.scope);
    this.turn.want(canWatch ? this.watchFor(worker) : undefined);
  }

  async stop(): Promise<void> {
    await this.turn?.stop();
  }

  /** `room` is the scope for which the worker has room now, if any. */
  isDue(room: Scope | undefined): boolean {
    return this.isPollDue(room) || this.timing.msUntilGlance(this.activity(room)) <= 0;
  }

  msUntilDue(room: Scope | undefined): number {
    if (room && !this.queues.knows(room)) return 0;
    const activity = this.activity(room);
    const changeMs = Math.min(room ? this.limitOpensAt : Infinity, this.jobFallsDueAt) - this.serverNow;
    const { timing } = this;
    const untilDueMs = Math.min(timing.msUntilPoll(activity), timing.msUntilGlance(activity));
    // A due time that has passed is ignored. That work is waiting for something else, and the loop would spin on it.
    const untilChangeMs = Math.min(changeMs > -1 ? changeMs : Infinity, LONGEST_SLEEP_MS);
    return Math.max(1, Math.ceil(Math.min(untilDueMs, activity === 'waiting' ? Infinity : untilChangeMs)));
  }

  pollNow(): void {
    this.timing.pollNow();
  }

  /**
   * Asks for a poll that also expires jobs without the usual pause. A flush calls this before it stops for lack of
   * work.
   */
  pollThoroughlyNow(): void {
    this.timing.pollNow();
    this.chores.hurry();
  }

  noteRound(foundWork: boolean): void {
    if (foundWork) this.timing.noteWork();
  }

  /**
   * The worker keeps only the earliest wake time of all limits. A time that has passed is forgotten only with `isComplete`,
   * which says that the round has read the awake limits. An admission of leased jobs alone has not read them.
   */
  noteNextWake(at: number, isComplete = true): void {
    this.limitOpensAt = Math.min(at, isComplete && this.isLimitOpen ? Infinity : this.limitOpensAt);
  }

  /** Polls, or only glances at the newest jobs if no poll is due. Returns whether it made jobs ready. */
  async poll(worker: WorkerScope, hasRoom: boolean): Promise<boolean> {
    if (!this.isPollDue(hasRoom ? worker.scope : undefined) && (await this.glance(worker.scope)))
      return false;
    for (;;) {
      const { paused } = this.controls;
      const search = {
        ...worker,
        excluded: [...paused, ...this.queues.deepNames],
        keyIds: this.store.vault.readableIds,
      };
      const statement = pollStatement(search, paused, this.hooks.targets);
      const began = performance.now();
      this.timing.notePoll();
      const [poll] = await this.store.read((session) => session.all<Poll>(statement));
      this.timing.noteCost(performance.now() - began);
      // New controls may pause or resume a queue, so the search is repeated.
      if (!(await this.takeState(poll!))) continue;
      // A glance reads only ids above `lastId`, so it could not have found this job.
      if ((poll!.readyId ?? Infinity) <= this.lastId && this.queues.isEmpty) this.timing.noteMissedJob();
      await this.finder.find(poll!, search);
      return this.take(poll!);
    }
  }

  /** Returns false if the controls have changed, so that whatever came with this answer is out of date. */
  async takeState({ now, revision }: ServerState): Promise<boolean> {
    const { store } = this;
    const hasGoneBack = this.lead !== undefined && now < this.serverNow - CLOCK_STEP_MS;
    // After the clock has gone back, the limits' `wake_at` times lie far in the future.
    if (hasGoneBack) await wakeAllLimits(store);
    this.lead = now - store.clock.now();
    if (revision === this.controls.revision) {
      this.endThrottles(now);
      this.warnOfMissingKeys();
      return true;
    }
    this.timing.pollNow();
    const before = this.controls;
    const controls = await store.read((session) => readControls(session, revision));
    await wakeForControls(store, before, controls);
    this.controls = controls;
    this.warnOfMissingKeys();
    this.onNewControls(before);
    return false;
  }

  private warnOfMissingKeys(): void {
    const ids = this.store.vault.missingIds.join(', ');
    if (ids !== '' && ids !== this.missingKeys)
      this.runtime.log.warn(
        `This worker lacks an encryption key that the queue uses (id ${printable(ids)}), and leaves the jobs that need it. ` +
          'Add the key to encryption.keys. To retire the key, run "queuety rekey" with the key still given.',
      );
    this.missingKeys = ids;
  }

  private activity(room: Scope | undefined): Activity {
    if (!room) return 'full';
    if (this.queues.hasBacklog(room)) return 'backlog';
    return this.isWaiting ? 'waiting' : 'watching';
  }

  private isPollDue(room: Scope | undefined): boolean {
    if (room && !this.queues.knows(room)) return true;
    const activity = this.activity(room);
    const hasFallenDue = activity !== 'waiting' && this.jobFallsDueAt <= this.serverNow;
    return hasFallenDue || this.timing.msUntilPoll(activity) <= 0;
  }

  /** Workers share a watcher only if its polls would find all that theirs would, and it would ask for their chores. */
  private watchFor(worker: WorkerScope): Watch {
    const { targets } = this.hooks;
    const terms = [worker, targets, this.runtime.registry.names];
    if (this.offered && isDeepStrictEqual(terms, this.offered.terms)) return this.offered.watch;
    const { handlers, queues, except } = worker.scope;
    const lists = [handlers, queues, except ?? [], targets.failed, targets.catch];
    const watch = {
      name: digest(serviceName(this.runtime, this.strictOrder), ...lists.map((names) => names?.toSorted())),
      hasWork: () =>
        hasWaitingWork({
          ...worker,
          excluded: [...this.controls.paused],
          keyIds: this.store.vault.readableIds,
        }),
    };
    this.offered = { terms, watch };
    return watch;
  }

  /** Stands in for notifications where there are none. Returns false if the new jobs call for a poll. */
  private async glance(scope: Scope): Promise<boolean> {
    this.timing.noteGlance();
    const read = (session: Session) => session.all<NewestJob>(newestJobs(this.lastId, JOBS_PER_GLANCE));
    const driver = await this.store.driver();
    const jobs = await (driver.plainSession?.(read) ?? driver.session(read));
    this.lastId = jobs[0]?.id ?? this.lastId;
    const own = jobs.filter(
      ({ state, handler, queue }) =>
        isPending(state) && (scope.handlers.includes(handler) || serves(scope, { handler, queue })),
    );
    for (const job of own) {
      if (job.state === State.Incoming) this.seesIncoming = true;
      else if (job.state === State.Ready && servesQueue(scope, job.queue)) this.queues.notice(job);
    }
    const isPlain = ({ state }: NewestJob): boolean => state === State.Ready || state === State.Incoming;
    return jobs.length < JOBS_PER_GLANCE && own.every(isPlain);
  }

  /** Notes what there is to do, and moves one chunk of the jobs that are due. Returns whether there were any. */
  private async take(poll: Poll): Promise<boolean> {
    this.lastId = poll.lastId ?? 0;
    if (poll.incomingId !== null) this.seesIncoming = true;
    if (poll.hookId !== null) this.hooks.expect();
    this.limitOpensAt = poll.nextWakeAt ?? Infinity;
    const isDue = (poll.nextDueAt ?? Infinity) <= poll.now;
    this.jobFallsDueAt = isDue ? Infinity : (poll.nextDueAt ?? Infinity);
    const hasAttended = await this.chores.attend(poll);
    const hasPromoted = (isDue && (await promoteDue(this.store, poll.now, this.backlog)) > 0) || hasAttended;
    if (hasPromoted) this.timing.pollNow();
    return hasPromoted;
  }

  private endThrottles(now: number): void {
    const { throttled } = this.controls;
    const lasting = [...throttled].filter(([, until]) => until > now);
    if (lasting.length < throttled.size) this.controls = { ...this.controls, throttled: new Map(lasting) };
  }
}
