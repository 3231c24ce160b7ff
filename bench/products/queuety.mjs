import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { DashboardApi } from '../../dist/esm/dashboard/dashboard-api.js';
import { allowEverything } from '../../dist/esm/dashboard/viewer.js';
import { Queuety, QueuetyHandler, QueuetyModule, runWorker } from '../../dist/esm/index.js';
import { ENGINE } from '../../dist/esm/nest/tokens.js';
import { BULK_SIZE } from '../agent/job.mjs';

const TENANTS = 200;

const tenantOf = ({ n }) => `tenant-${n % TENANTS}`;

/** The handler's config for each kind of job. The kind is also the handler's name. */
const CONFIGS = {
  plain: {},
  brief: {},
  concurrencyGroup: { concurrencyGroup: tenantOf, concurrencyLimit: 2 },
  rateLimit: { rateLimit: { max: 1000, window: '1m', key: tenantOf } },
  fairBy: { fairBy: tenantOf },
  orderedBy: { orderedBy: tenantOf },
  bulk: { bulk: { size: BULK_SIZE, wait: '1s' } },
};

function handlerFor(kind, handle) {
  class BenchHandler {
    handle(payload, context) {
      return handle(payload, (name, work, options) => context.step(name, work, options), context);
    }
    handleBulk(jobs) {
      for (const { payload } of jobs) handle(payload);
    }
  }
  QueuetyHandler(kind, CONFIGS[kind])(BenchHandler);
  return BenchHandler;
}

const moduleWith = (database, providers, options) => ({
  module: class BenchModule {},
  imports: [QueuetyModule.forRoot({ database, ...options })],
  providers,
});

/** The dispatcher has the handlers too, as an API that shares its module with the worker does. */
export async function connect(url, { kinds = ['plain'], shards, encryption }) {
  const handlers = kinds.map((kind) => handlerFor(kind));
  const queuety = (
    await NestFactory.createApplicationContext(moduleWith(url, handlers, { shards, encryption }))
  ).get(Queuety);
  return {
    add: async (payload, handler = kinds[0]) => await queuety.dispatch(handler, payload),
    addMany: (payloads, handler = kinds[0], shard = 'default') =>
      queuety.shard(shard).batch(payloads.map((payload) => ({ handler, payload }))),
    countWaiting: (filter) => queuety.count({ status: 'pending', ...filter }),
  };
}

/** Each view is read through a new `DashboardApi`, which therefore has no earlier answer to share. */
export async function operate(url) {
  const app = await NestFactory.createApplicationContext(moduleWith(url, []));
  const view = async (path) => {
    const request = { method: 'GET', url: `/api/${path}`, headers: {} };
    const { status, body } = await new DashboardApi(app.get(ENGINE), allowEverything(null)).answer(request);
    if (status !== 200) throw new Error(`${path}: ${body}`);
  };
  return { queuety: app.get(Queuety), view };
}

export async function work(
  url,
  handle,
  { concurrency, drains, kinds = ['plain'], retention, shards, encryption },
) {
  let stored = 0;
  await new Promise((resolve, reject) => {
    const useFactory = ({ events$ }) => {
      // The event comes after the commit.
      if (drains) events$.subscribe(({ type }) => type === 'completed' && stored++);
      return { onApplicationBootstrap: resolve };
    };
    const handlers = kinds.map((kind) => handlerFor(kind, handle));
    const observer = { provide: 'observer', inject: [Queuety], useFactory };
    runWorker(moduleWith(url, [...handlers, observer], { retention, shards, encryption }), {
      concurrency,
    }).catch(reject);
  });
  return { hasStoredAll: () => stored >= drains };
}
