// Whether emitting slows jobs, and how soon another process has their chunks.
import { processorPercent } from '../lab/proc.mjs';
import { sum } from '../statistics.mjs';
import { perSecond } from '../time.mjs';
import { MARIADB, POSTGRES } from './contenders.mjs';
import { CORE, MILLISECONDS, targets, variantOf } from './figures.mjs';

const OURS = [POSTGRES, MARIADB];
const JOBS = 200;
const TICKS = 500;
const WARM_UP_TICKS = 200;

const SILENT = '200 jobs that do not emit';
const UNREAD = '200 streams with no reader';
const READ = '200 streams with a reader';
const SINGLE = 'one stream with a reader';

/** The jobs that do not emit are the baseline, and go when V8 has compiled the most. */
const VARIANTS = {
  [READ]: { count: JOBS, emits: true, isRead: true },
  [UNREAD]: { count: JOBS, emits: true },
  [SILENT]: { count: JOBS },
  [SINGLE]: { count: 1, emits: true, isRead: true },
};

function assertRanOnceAndTogether(spans, count) {
  if (spans.length !== count || new Set(spans.map(({ n }) => n)).size !== count)
    throw new Error('A job ran more than once.');
  if (Math.max(...spans.map(({ began }) => began)) > Math.min(...spans.map(({ ended }) => ended)))
    throw new Error(`The ${count} jobs did not run at the same time.`);
}

async function run(lab) {
  const [reader, worker] = [lab.agent(), lab.agent()];
  const { url, serverPids } = await lab.database();
  await reader.ask('connectReader', { url });
  await worker.ask('startEmitter', { url, concurrency: JOBS });
  const runJobs = (jobs) => Promise.all([reader.ask('sendEmitting', jobs), worker.ask('takeSpans', jobs)]);
  await runJobs({ ...VARIANTS[READ], ticks: lab.scaled(WARM_UP_TICKS) });

  const [pace, server, delays, slowDelays] = [{}, {}, {}, {}];
  const ticks = lab.scaled(TICKS);
  for (const [variant, jobs] of Object.entries(VARIANTS)) {
    const readServer = processorPercent(serverPids);
    const [{ delay, slowDelay }, spans] = await runJobs({ ...jobs, ticks });
    server[variant] = readServer();
    assertRanOnceAndTogether(spans, jobs.count);
    pace[variant] = perSecond(ticks * jobs.count, sum(spans.map(({ began, ended }) => ended - began)));
    if (jobs.isRead) [delays[variant], slowDelays[variant]] = [delay, slowDelay];
  }
  return {
    'stream-pace': pace,
    'stream-server': server,
    'stream-delay': delays,
    'stream-slow-delay': slowDelays,
  };
}

export const STREAMS = {
  name: 'streams',
  group: 'workflows',
  contenders: OURS,
  rounds: 1,
  figures: {
    'stream-pace': {
      title: 'Pace of a job that ticks every 10 ms',
      unit: 'ticks/s',
      better: 'higher',
      targets: OURS.flatMap((ours) =>
        targets([variantOf(ours, READ), variantOf(ours, UNREAD)], { atLeast: 0.95 }, [
          variantOf(ours, SILENT),
        ]),
      ),
    },
    'stream-server': { title: 'Server, while the jobs tick', ...CORE },
    'stream-delay': {
      title: 'Median time from emit to the reader',
      ...MILLISECONDS,
      targets: OURS.flatMap((ours) =>
        targets([variantOf(ours, READ), variantOf(ours, SINGLE)], { atMost: 50 }),
      ),
    },
    'stream-slow-delay': { title: '99th percentile of the time from emit to the reader', ...MILLISECONDS },
  },
  run,
};
