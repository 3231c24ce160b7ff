import { getHeapStatistics } from 'node:v8';

/** An outcome is in memory as text and as a value, which can take several times as much. */
const SHARE_OF_HEAP = 1 / 8;
/** A run that reads less than this never waits behind the large ones. */
const SMALL_BYTES = 256 * 1024;

interface Request {
  bytes: number;
  grant(): void;
}

/** Bounds the stored outcomes that the runs in a process hold at once. One run always fits, and the others take turns. */
export class OutcomeMemory {
  private readonly limit = getHeapStatistics().heap_size_limit * SHARE_OF_HEAP;
  private readonly waiting = new Set<Request>();
  private taken = 0;

  /** Takes room until `ended` aborts. Returns a promise if the run has to wait, which also resolves at that abort. */
  take(bytes: number, ended: AbortSignal): Promise<void> | undefined {
    if (bytes < SMALL_BYTES || ended.aborted) return undefined;
    const request: Request = { bytes, grant: () => undefined };
    const granted = new Promise<void>((resolve) => (request.grant = resolve));
    ended.addEventListener('abort', () => {
      if (!this.waiting.delete(request)) this.taken -= bytes;
      request.grant();
      this.admit();
    });
    this.waiting.add(request);
    this.admit();
    return this.waiting.has(request) ? granted : undefined;
  }

  private admit(): void {
    for (const request of this.waiting) {
      if (this.taken > 0 && this.taken + request.bytes > this.limit) return;
      this.waiting.delete(request);
      this.taken += request.bytes;
      request.grant();
    }
  }
}
