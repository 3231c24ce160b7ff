import { performance } from 'node:perf_hooks';
import { hasFault, mayBlameOneJob } from '../../core/exceptions.js';
import { buryInboxRow, findInboxRows, takeInboxRows } from '../../store/inbox/take-inbox.js';
import type { Store } from '../../store/store.js';

/** A row whose unique key is in use by an open transaction is left alone for this long, so that later rows get by. */
const SET_ASIDE_MS = 500;

/** Turns the rows that were dispatched with SQL into jobs. */
export class InboxReader {
  /** When each row that is set aside is tried again. */
  private readonly setAside = new Map<number, number>();

  constructor(
    private readonly store: Store,
    private readonly maxPayloadBytes: number,
  ) {}

  hurry(): void {
    this.setAside.clear();
  }

  /** Deals with some of the first rows, and returns whether more may be waiting. */
  async take(): Promise<boolean> {
    const { store, setAside } = this;
    for (const [id, until] of setAside) if (until <= performance.now()) setAside.delete(id);
    const found = await store.read((session) => findInboxRows(session, [...setAside.keys()]));
    // Rows that fail together are halved, until the first half goes through or the row at fault is alone.
    for (let ids = found; ids.length > 0; ids = ids.slice(0, ids.length >> 1)) {
      try {
        return (await store.transactOnce((tx) => takeInboxRows(tx, ids, this.maxPayloadBytes))) > 0;
      } catch (error) {
        if (!mayBlameOneJob(error)) throw error;
        if (ids.length > 1) continue;
        if (!hasFault(error, 'conflict'))
          return (await store.transact((tx) => buryInboxRow(tx, ids[0]!, error))) > 0;
        setAside.set(ids[0]!, performance.now() + SET_ASIDE_MS);
        return found.length > 1;
      }
    }
    return false;
  }
}
