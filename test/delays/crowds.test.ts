import { Priority } from 'queuety';
import { expect, it } from 'vitest';
import { flipPriority, State } from '../../libs/queuety/src/store/schema/job-state.js';
import { fillJobs } from '../retention/support.js';
import { rowMeter } from '../support/meter.js';
import { boot, eventually, handler, latch } from '../support/app.js';
import { onEveryEngine, onEveryServer } from '../support/engines.js';

const CROWD = 8000;
const DUE = Date.now() - 60_000;
const URGENT = flipPriority(Priority.Urgent);

const dueAt = (time: number | string) => ({
  state: State.Scheduled,
  wait_list: "'time'",
  wait_order: time,
  available_at: time,
});

const countScheduled = async (database) =>
  (await database.query(`SELECT COUNT(*) AS count FROM queuety_jobs WHERE state = ${State.Scheduled}`))[0]
    .count;

onEveryEngine('a crowd of jobs that fall due together', (database) => {
  it.for([
    [
      'urgent, on another queue, 1 ms later',
      { queue: "'other'", priority_rank: URGENT, ...dueAt(DUE + 1) },
      undefined,
    ],
    ['urgent, on the same queue, in the middle', { priority_rank: URGENT }, undefined],
    ['of the same priority, on another queue', { queue: "'other'" }, undefined],
    ['on the only queue that the worker serves', { queue: "'other'" }, ['other']],
  ] as const)('does not hold up a job that is %s', async ([, values, queues]) => {
    await boot(database);
    await fillJobs(database, CROWD - 1500, dueAt(DUE));
    await fillJobs(database, 1, { ...dueAt(DUE), handler: "'alert'", ...values });
    await fillJobs(database, 1500, dueAt(DUE));

    // The worker stops at its fifth job, or at the alert if that is its only one.
    const { events, logs, close } = await boot(database, {
      providers: [handler('mail'), handler('alert')],
      // A worker with maxCostUnits claims nothing ahead, so each claim is for the free slot.
      worker: { queues, concurrency: 1, maxCostUnits: 100, maxJobs: queues ? 1 : 5 },
    });
    await eventually(() => expect(logs.join()).toContain('reached maxJobs'));
    await close();
    expect(events.filter(({ type }) => type === 'started').map((event) => event.handler)).toContain('alert');
    expect(await countScheduled(database)).toBeGreaterThan(0);
  });

  it('is made ready while every slot is busy, but not a job that is due later', async () => {
    const { open, opened } = latch();
    await boot(database);
    await fillJobs(database, CROWD / 2, dueAt(DUE));
    await fillJobs(database, 1, dueAt(Date.now() + 3_600_000));
    await boot(database, { providers: [handler('mail', () => opened)], worker: { concurrency: 1 } });
    await eventually(async () => expect(await countScheduled(database)).toBe(1)).finally(open);
  });
});

onEveryServer('making a crowd ready', (database) => {
  it.for([
    ['at one instant', DUE],
    ['in reverse order', `${DUE} - n`],
  ] as const)('that is due %s reads each job a few times', async ([, time], { skip }) => {
    skip(Boolean(database.isPooled), 'rows cannot be counted behind a pooler');
    const rowsReadBy = rowMeter(database);
    const { queuety } = await boot(database);
    const count = 24_000;
    await fillJobs(database, count, { ...dueAt(time), queue: 'n % 50', priority_rank: 'n % 4' });
    const rowsRead = await rowsReadBy(() => queuety.flush({ queues: ['elsewhere'] }));
    expect(await countScheduled(database)).toBe(0);
    expect(rowsRead).toBeGreaterThan(count);
    expect(rowsRead).toBeLessThan(count * 5);
  });
});
