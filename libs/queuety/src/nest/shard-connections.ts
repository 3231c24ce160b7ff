import { clearTimeout, setTimeout } from 'node:timers';
import { hasFault, InvalidInputException } from '../core/exceptions.js';
import { summarize } from '../core/job-error.js';
import { printable } from '../core/printable.js';
import { IN_MEMORY_DESCRIPTION } from '../db/sqlite/sqlite-driver.js';
import type { Shard } from './shard.js';

const RETRY_MS = 5000;

/** Connects an app's shards at its boot. A shard whose server is down stops no other, and is tried again in the background. */
export class ShardConnections {
  private readonly byDatabase = new Map<string, Shard>();
  private readonly retries = new Map<Shard, NodeJS.Timeout>();
  private isStopped = false;

  constructor(private readonly shards: readonly Shard[]) {}

  /** Rejects if no shard can be reached, or if any has a fault that waiting will not mend. */
  async open(): Promise<void> {
    const outcomes = await Promise.allSettled(this.shards.map((shard) => this.connect(shard)));
    const failures = outcomes.flatMap((outcome, at) =>
      outcome.status === 'rejected' ? { shard: this.shards[at]!, error: outcome.reason as unknown } : [],
    );
    const isAnyUp = failures.length < this.shards.length;
    const fatal = failures.find(({ error }) => !isAnyUp || !hasFault(error, 'unavailable'));
    if (fatal) throw fatal.error;
    for (const { shard, error } of failures) {
      shard.log.warn(`The app starts without this shard, and keeps trying it. ${summarize(error)}`);
      this.retry(shard);
    }
  }

  stop(): void {
    this.isStopped = true;
    for (const timer of this.retries.values()) clearTimeout(timer);
  }

  private retry(shard: Shard): void {
    const again = (): void => void this.connect(shard).catch(() => this.retry(shard));
    if (!this.isStopped) this.retries.set(shard, setTimeout(again, RETRY_MS).unref());
  }

  private async connect(shard: Shard): Promise<void> {
    await shard.dispatcher.prepare();
    const { description } = await shard.store.driver();
    const twin = this.byDatabase.get(description);
    if (twin && description !== IN_MEMORY_DESCRIPTION) {
      const names = [twin, shard].map(({ name }) => `"${printable(name)}"`).toSorted();
      throw new InvalidInputException(
        `The shards ${names.join(' and ')} are both in ${printable(description)}. Give each a schema or a database of its own.`,
      );
    }
    this.byDatabase.set(description, shard);
    shard.log.log(`Keeping jobs in ${printable(description)}`);
  }
}
