import { expect, it } from 'vitest';
import { reaches } from '../faults/faulty-worker.js';
import { boot, eventually } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { isAlive, start } from '../support/processes.js';

onSqlite('an isolated process that leaks', (database) => {
  it('is replaced after the job that takes it to --max-memory, whether that completes or fails', async () => {
    const { queuety } = await boot(database);
    const payloads = [{ mib: 0 }, { mib: 400 }, { mib: 400, fails: true }, { mib: 0 }];
    const ids = await queuety.batch(payloads.map((payload) => ({ handler: 'leak', payload })));
    const worker = start(new URL('leaking-worker.mjs', import.meta.url), {
      args: ['--max-memory=400', '--concurrency=1'],
      env: { QUEUETY_DATABASE_URL: database.url },
    });
    await reaches(queuety, ids[3], { status: 'completed' });

    const jobs = await Promise.all(ids.map((id) => queuety.find(id)));
    expect(jobs.map(({ status }) => status)).toEqual(['completed', 'completed', 'buried', 'completed']);
    const pids = jobs.map(({ result, errors }) => result ?? Number(errors[0].message));
    expect(pids.map((pid) => pids.indexOf(pid))).toEqual([0, 0, 2, 3]);
    await eventually(() => expect(pids.map(isAlive)).toEqual([false, false, false, true]));
    await worker.printed('has reached maxMemory, and is replaced');
    expect(worker.child.exitCode).toBe(null);
  });
});
