import { createPostgresBackend, Queue, setDefaultBackendFactory, Worker } from 'bullmq';

function connectionTo(url, { migrate }) {
  const { protocol, hostname, port } = new URL(url);
  if (protocol === 'redis:') return { host: hostname, port: Number(port) };
  setDefaultBackendFactory(createPostgresBackend);
  return { connectionString: url, migrate };
}

export async function connect(url) {
  const queue = new Queue('bench', { connection: connectionTo(url, { migrate: true }) });
  await queue.waitUntilReady();
  return {
    add: (data) => queue.add('plain', data),
    addMany: (payloads) => queue.addBulk(payloads.map((data) => ({ name: 'plain', data }))),
    countWaiting: () => queue.getWaitingCount(),
  };
}

export async function work(url, handle, { concurrency, drains }) {
  let stored = 0;
  const worker = new Worker('bench', async ({ data }) => handle(data), {
    connection: connectionTo(url, { migrate: false }),
    concurrency,
    ...(drains && { removeOnComplete: { count: 0 } }),
  });
  worker.on('completed', () => stored++);
  await worker.waitUntilReady();
  return { hasStoredAll: () => stored >= drains };
}
