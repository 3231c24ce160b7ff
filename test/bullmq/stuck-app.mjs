// A Nest app whose processor never finishes. It uses Redis if REDIS_PORT is set, and Queuety if it is not.
import { BullModule, Processor, WorkerHost } from '@nestjs/bullmq';
import { NestFactory } from '@nestjs/core';

const imports = [];
if (process.env.REDIS_PORT) {
  imports.push(
    BullModule.forRoot({ connection: { host: '127.0.0.1', port: Number(process.env.REDIS_PORT) } }),
  );
} else {
  await import('queuety/bullmq/register');
  const { QueuetyModule } = await import('queuety');
  imports.push(QueuetyModule.forRoot(), BullModule.forRoot({}));
}
imports.push(BullModule.registerQueue({ name: 'mail' }));

class Stuck extends WorkerHost {
  async process(job) {
    await job.updateProgress(job.progress + 10);
    console.log('started');
    return new Promise(() => {});
  }
}
Processor('mail', { lockDuration: 500, stalledInterval: 100 })(Stuck);

await NestFactory.createApplicationContext(
  { module: class AppModule {}, imports, providers: [Stuck] },
  { logger: ['error'] },
);
