import pg from 'pg';
import { PgBoss } from 'pg-boss';

const QUEUE = 'bulk';

async function start(connectionString) {
  const boss = new PgBoss({ connectionString });
  boss.on('error', (error) => console.error(error));
  await boss.start();
  await boss.createQueue(QUEUE);
  return boss;
}

export async function connect(connectionString) {
  const boss = await start(connectionString);
  return {
    addMany: (payloads) =>
      boss.insert(
        QUEUE,
        payloads.map((data) => ({ data })),
      ),
  };
}

/** By default pg-boss pauses after each fetch. Its manual gives `burstWhenBatchFull` for working through a backlog. */
export async function work(connectionString, handle, { concurrency, bulkSize }) {
  const [boss, observer] = [await start(connectionString), new pg.Client(connectionString)];
  await observer.connect();
  const options = {
    batchSize: bulkSize,
    localConcurrency: concurrency,
    burstWhenBatchFull: true,
    pollingIntervalSeconds: 0.5,
  };
  // One statement completes a whole batch, so a drain looks up one job of each batch, which is quicker than a scan.
  const samples = [];
  await boss.work(QUEUE, options, async (jobs) => {
    samples.push(jobs[0].id);
    for (const { data } of jobs) handle(data);
  });
  const unfinished =
    "SELECT 1 FROM pgboss.job WHERE name = $1 AND id = ANY ($2) AND state <> 'completed' LIMIT 1";
  return { hasStoredAll: async () => (await observer.query(unfinished, [QUEUE, samples])).rowCount === 0 };
}
