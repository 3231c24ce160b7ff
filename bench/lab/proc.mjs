// What Linux says that processes have used.
import { readdirSync, readFileSync } from 'node:fs';
import { sum } from '../statistics.mjs';
import { now } from '../time.mjs';

const MS_A_TICK = 10;

/** A process or a thread may end between being listed and being read. */
function unlessGone(read, otherwise) {
  try {
    return read();
  } catch (error) {
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return otherwise;
    throw error;
  }
}

const read = (path) => unlessGone(() => readFileSync(`/proc/${path}`, 'utf8'), '');

function statOf(pid) {
  // The program's name is in brackets and may hold spaces. proc(5) describes the fields that follow it.
  const fields = read(`${pid}/stat`).split(') ').at(-1).split(' ');
  const msAt = (at) => (Number(fields[at] ?? 0) + Number(fields[at + 1] ?? 0)) * MS_A_TICK;
  return { pid: Number(pid), parent: Number(fields[1]), ownMs: msAt(11), endedChildrenMs: msAt(13) };
}

function liveThreadsMs(pid) {
  const threads = unlessGone(() => readdirSync(`/proc/${pid}/task`), []);
  return sum(threads.map((thread) => Number(read(`${pid}/task/${thread}/schedstat`).split(' ')[0]))) / 1e6;
}

/**
 * The processor time so far of these processes and their children, such as PostgreSQL's backends.
 * `stat` rounds down to 10 ms, which is too coarse for an idle server with 80 processes. `schedstat` counts
 * nanoseconds, but forgets threads that have ended. Neither counts too much, so the larger is the nearer.
 */
export function processorMs(pids) {
  const family = readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map(statOf)
    .filter(({ pid, parent }) => pids.includes(pid) || pids.includes(parent));
  return sum(
    family.map(({ pid, ownMs, endedChildrenMs }) => Math.max(ownMs, liveThreadsMs(pid)) + endedChildrenMs),
  );
}

/** Returns a function that gives what these processes have used since this call, in percent of one core. */
export function processorPercent(pids) {
  const [before, began] = [processorMs(pids), now()];
  return () => (100 * (processorMs(pids) - before)) / (now() - began);
}

export const residentMiB = (pid) => Number(/VmRSS:\s*(\d+)/.exec(read(`${pid}/status`))[1]) / 1024;
