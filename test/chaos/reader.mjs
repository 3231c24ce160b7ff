// The readers of streams in a producer process. They write down each chunk that they get.
import { setTimeout as sleep } from 'node:timers/promises';
import { take } from 'rxjs';

/** For readers to get the rest of streams that have ended. */
const PATIENCE_MS = 15_000;
const open = new Set();

async function read({ queuety, trace, random }, id, tag) {
  trace('reader', { id, tag });
  let after;
  // Like a browser that reconnects, it leaves after a few chunks and resumes from the last of them.
  for (let left = 0; left === 0;) {
    left = random.between(1, 20);
    await queuety
      .stream(id, { after })
      .pipe(take(left))
      .forEach((chunk) => {
        trace('read', { tag, chunk });
        after = chunk.seq;
        left--;
      });
  }
}

/** The scenario does not wait for its reader, which would hold up the workload while the job's worker is lost. */
export function startReader(tools, id, tag) {
  const reading = read(tools, id, tag)
    .then(
      () => tools.trace('reader-end', { tag }),
      (error) => tools.trace('reader-end', { tag, error: String(error) }),
    )
    .finally(() => open.delete(reading));
  open.add(reading);
}

export async function awaitReaders({ trace }) {
  await Promise.race([Promise.all(open), sleep(PATIENCE_MS)]);
  trace('readers-awaited');
}
