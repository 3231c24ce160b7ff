import { expect, onTestFinished, test } from 'vitest';
import { boot } from '../support/app.js';
import { connectTo, onPostgres } from '../support/engines.js';
import { rowMeter } from '../support/meter.js';
import { jobsOf, range, recorder } from './support.js';

const ENTRIES_READ = `
  SELECT SUM(idx_tup_read)::int AS count FROM pg_stat_user_indexes
  WHERE relname = 'queuety_wait_lists' OR indexrelname = 'queuety_jobs_by_wait'`;

onPostgres('a concurrency group, while another session holds a snapshot,', (database) => {
  test('does not read past all the jobs that have run', async ({ skip }) => {
    skip(database.isPooled === true, 'The sessions behind a pooler cannot be asked for their counts.');
    const measure = rowMeter(database);
    const { ran, provider } = recorder('call', { concurrencyGroup: 'crm', concurrencyLimit: 1 });
    const { queuety } = await boot(database, { providers: [provider] });
    const reader = await connectTo(database.url);
    onTestFinished(() => reader.end());
    await reader.query('BEGIN ISOLATION LEVEL REPEATABLE READ');
    await reader.query('SELECT 1');

    await queuety.batch(jobsOf('call', range(240)));
    // The meter has every connection report its counts.
    await measure(() => queuety.flush());
    const [{ count: entries }] = await database.query(ENTRIES_READ);
    expect(ran).toEqual(range(240));
    // A read from the front of the list would pass 120 entries on average, and each job has several reads.
    expect(entries / 240).toBeLessThan(200);
  });
});
