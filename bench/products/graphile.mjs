import { Logger, makeWorkerUtils, run } from 'graphile-worker';
import pg from 'pg';

const JOBS = 'graphile_worker._private_jobs';

const logger = new Logger(() => () => {});

export async function connect(connectionString) {
  const utils = await makeWorkerUtils({ connectionString, logger });
  await utils.migrate();
  return {
    add: (payload) => utils.addJob('plain', payload),
    addMany: (payloads) => utils.addJobs(payloads.map((payload) => ({ identifier: 'plain', payload }))),
    countWaiting: () =>
      utils.withPgClient(
        async (client) => (await client.query(`SELECT count(*)::int FROM ${JOBS}`)).rows[0].count,
      ),
  };
}

export async function work(connectionString, handle, { concurrency, drains, tuning = {} }) {
  // A completed job is deleted, and no event tells when, so a drain looks at the table.
  const observer = new pg.Client(connectionString);
  if (drains) await observer.connect();
  await run({
    connectionString,
    logger,
    concurrency,
    preset: { worker: tuning },
    taskList: { plain: (payload) => handle(payload) },
    crontab: '',
  });
  return { hasStoredAll: async () => (await observer.query(`SELECT 1 FROM ${JOBS} LIMIT 1`)).rowCount === 0 };
}
