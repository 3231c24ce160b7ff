import { Alarm } from '../../core/alarm.js';
import type { Turn, WatchTurns } from '../../db/driver.js';
import type { Sql } from '../../db/sql.js';

const AFTER_FAILURE_MS = 1000;

/** What a worker offers to watch for. Workers that give the same name take turns. */
export interface Watch {
  name: string;
  /** A condition that is true if work is waiting. */
  hasWork(): Sql;
}

/**
 * One worker's place among the idle workers, of which one watches for jobs while the others wait.
 *
 * The turn only saves work: a claim is safe whoever makes it. So in doubt a worker watches. It waits only while the
 * database's last answer was that another worker has the turn for the very watch that this worker wants now.
 */
export class WatchTurn {
  private readonly alarm = new Alarm();
  private readonly loop: Promise<void>;
  private turns: WatchTurns | undefined;
  private wanted: Watch | undefined;
  private last: { name: string; turn: Turn } | undefined;
  private isStopped = false;

  constructor(
    open: () => Promise<WatchTurns | undefined>,
    /** The worker must poll: it has become the watcher, or work is waiting that the watcher has not taken. */
    private readonly onCall: (isHandOver: boolean) => void,
  ) {
    this.loop = this.run(open).catch(() => undefined);
  }

  get isWaiting(): boolean {
    return this.last !== undefined && this.last.name === this.wanted?.name && this.last.turn !== 'mine';
  }

  want(watch: Watch | undefined): void {
    const hasChanged = watch?.name !== this.wanted?.name;
    this.wanted = watch;
    if (hasChanged) this.alarm.ring();
  }

  stop(): Promise<void> {
    this.isStopped = true;
    this.turns?.stopWaiting();
    this.alarm.ring();
    return this.loop;
  }

  private async run(open: () => Promise<WatchTurns | undefined>): Promise<void> {
    const turns = (this.turns = await open());
    if (!turns) return;
    while (!this.isStopped) {
      await this.step(turns).catch(async () => {
        // The worker's main loop reports a database that is away.
        if (this.isWaiting) this.onCall(false);
        this.last = undefined;
        if (!this.isStopped) await this.alarm.sleep(AFTER_FAILURE_MS);
      });
    }
    turns.stopWaiting();
    await turns.giveUp();
  }

  private async step(turns: WatchTurns): Promise<void> {
    const { wanted, last } = this;
    if (last && last.name !== wanted?.name) {
      this.last = undefined;
      return turns.giveUp();
    }
    if (!wanted) return this.alarm.sleep(Infinity);
    const { name } = wanted;
    const turn = await turns.take(name, wanted.hasWork());
    this.last = { name, turn };
    if (turn === 'taken-but-work-waits') this.onCall(false);
    if (turn === 'mine' && last?.turn !== 'mine') this.onCall(last !== undefined);
    await (turn === 'mine' ? this.alarm.sleep(turns.renewMs) : turns.wait(name));
  }
}
