import { DBOS } from '@dbos-inc/dbos-sdk';
import { range } from '../statistics.mjs';

/** The workflows are called directly, which spares DBOS the queue that Queuety's workflows go through. */
export async function work(systemDatabaseUrl, handle, { concurrency, drains }) {
  const step = (name, work) => DBOS.runStep(work, { name });
  const workflow = DBOS.registerWorkflow(async (payload) => handle(payload, step), { name: 'steps' });
  DBOS.setConfig({ name: 'bench', systemDatabaseUrl, systemDatabasePoolSize: 25, logLevel: 'error' });
  await DBOS.launch();

  let [started, stored] = [0, 0];
  const loop = async () => {
    for (; started < drains; stored++) await workflow({ n: started++ });
  };
  range(concurrency).forEach(loop);
  return { hasStoredAll: () => stored >= drains };
}
