// One @nestjs/bullmq app. For any database but Redis, it has the import and the module that put it on Queuety.
import 'reflect-metadata';
import { BullModule, getQueueToken, OnWorkerEvent, Processor, WorkerHost } from '@nestjs/bullmq';
import { NestFactory } from '@nestjs/core';
import { QueuetyModule } from '../../dist/esm/index.js';

async function boot(url, providers = []) {
  const { protocol, hostname, port } = new URL(url);
  const isOnRedis = protocol === 'redis:';
  if (!isOnRedis) await import('../../dist/esm/bullmq/register.js');
  const root = isOnRedis
    ? BullModule.forRoot({ connection: { host: hostname, port: Number(port) } })
    : QueuetyModule.forRoot({ database: url });
  return NestFactory.createApplicationContext({
    module: class BenchModule {},
    imports: [root, BullModule.registerQueue({ name: 'bench' })],
    providers,
  });
}

export async function connect(url) {
  const queue = (await boot(url)).get(getQueueToken('bench'));
  return {
    add: (data) => queue.add('plain', data),
    addMany: (payloads) => queue.addBulk(payloads.map((data) => ({ name: 'plain', data }))),
    countWaiting: () => queue.getWaitingCount(),
  };
}

export async function work(url, handle, { concurrency, drains }) {
  let stored = 0;
  class BenchProcessor extends WorkerHost {
    async process(job) {
      await handle(job.data);
    }
    onCompleted() {
      stored++;
    }
  }
  const { prototype } = BenchProcessor;
  OnWorkerEvent('completed')(
    prototype,
    'onCompleted',
    Object.getOwnPropertyDescriptor(prototype, 'onCompleted'),
  );
  Processor('bench', { concurrency })(BenchProcessor);
  await boot(url, [BenchProcessor]);
  return { hasStoredAll: () => stored >= drains };
}
