import { type BulkJob, QueuetyHandler } from 'queuety';
import { expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { onSqlite } from '../support/engines.js';

class Tracker {
  @QueuetyHandler('track')
  track(jobs: BulkJob[]) {
    return jobs.length;
  }
}

onSqlite('A method that takes many jobs, but lacks the option bulk', (database) => {
  it('buries its job, instead of completing it with nothing done', async () => {
    const { queuety } = await boot(database, { providers: [Tracker] });
    const id = await queuety.dispatch('track', { path: '/' });
    await queuety.flush();
    expect(await queuety.find(id)).toMatchObject({
      status: 'buried',
      lastError: { message: expect.stringContaining('add bulk to its config') },
    });
  });
});
