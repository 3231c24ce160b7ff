import { DISCONNECTED_MS, SHUTDOWN_MS, STALE_MS } from './settings.mjs';

/** A worker's silence starts at its last heartbeat before a fault, and ends at its first one after. */
export const SLACK_MS = 3000;

const overlap = (a, b) => a.from <= b.at && b.from <= a.at;

/** Joins faults that leave a worker no time for a heartbeat in between. */
function silencesOf(faults) {
  const silences = [];
  for (const fault of faults.toSorted((a, b) => a.from - b.from)) {
    const last = silences.at(-1);
    if (last && fault.from <= last.at + SLACK_MS) {
      last.at = Math.max(last.at, fault.at);
      last.faults.push(fault);
    } else silences.push({ from: fault.from, at: fault.at, faults: [fault] });
  }
  return silences;
}

/**
 * The spans of time in which a worker may lose its jobs, by what was done to it. An outage of the server adds
 * to a silence that the worker's own fault began or prolongs, but is no excuse by itself.
 */
function spansOf(own, shared, hasLocks) {
  const spans = own.filter(({ effect }) => effect === 'SIGKILL').map(({ from }) => ({ from, at: Infinity }));
  for (const fault of own.filter(({ effect }) => effect === 'SIGTERM')) {
    // It gave up on a server that it could not reach.
    if (fault.at - fault.from >= SHUTDOWN_MS && shared.some((outage) => overlap(outage, fault)))
      spans.push({ from: fault.from + SHUTDOWN_MS, at: Infinity });
  }
  const silencing = own.filter(({ effect }) => effect === 'silent' || effect === 'disconnected');
  for (const silence of silencesOf([...silencing, ...shared])) {
    const wasClosed = silence.faults.some(({ effect }) => effect !== 'silent');
    // Someone else's lock may have been holding up its heartbeat already.
    const since = Math.min(
      silence.from - SLACK_MS,
      ...silence.faults.flatMap(({ heardAt }) => heardAt ?? []),
    );
    const earliest = since + (wasClosed && hasLocks ? DISCONNECTED_MS : STALE_MS);
    for (const { from, at } of silence.faults.filter((fault) => silencing.includes(fault)))
      if (earliest <= at + SLACK_MS) spans.push({ from: Math.max(earliest, from), at: at + SLACK_MS });
  }
  return spans;
}

/** A loss that was due when all writes stopped can be recorded only when they go on, and so can the heartbeat that averts it. */
function prolong(span, stoppages) {
  let { at } = span;
  for (const stoppage of stoppages)
    if (span.from <= stoppage.from && stoppage.from <= at) at = Math.max(at, stoppage.at + SLACK_MS);
  return { ...span, at };
}

/** Gives a function: the first moment between `from` and `at` when that process may have been lost, if any. */
export function modelLosses(faults, { hasLocks }) {
  const outages = faults.filter(({ effect }) => effect === 'outage');
  const stoppages = [...outages, ...faults.filter(({ heldWriteLock }) => heldWriteLock)].sort(
    (a, b) => a.from - b.from,
  );
  const pids = new Set(faults.map(({ pid }) => pid));
  const spans = new Map(
    [...pids].map((pid) => [
      pid,
      spansOf(
        faults.filter((fault) => fault.pid === pid),
        outages,
        hasLocks,
      ).map((span) => prolong(span, stoppages)),
    ]),
  );
  return (pid, from, at) => {
    const starts = (spans.get(pid) ?? [])
      .filter((span) => overlap(span, { from, at }))
      .map((span) => span.from);
    return starts.length > 0 ? Math.max(from, Math.min(...starts)) : undefined;
  };
}
