// A Nest app that makes the mistake named by its argument. It prints a job's result, or the error that stops its boot.
import {
  BullModule,
  getQueueToken,
  Processor,
  QueueEventsHost,
  QueueEventsListener,
  WorkerHost,
} from '@nestjs/bullmq';
import { NestFactory } from '@nestjs/core';
import { QueuetyModule } from 'queuety';

const mistake = process.argv[2];
const connection = { host: '127.0.0.1', port: Number(process.env.REDIS_PORT) };

class Mailer extends WorkerHost {
  process() {
    return 'sent';
  }
}
Processor('mail')(Mailer);

class Listener extends QueueEventsHost {}
QueueEventsListener('mail', { connection })(Listener);

try {
  if (mistake !== 'late') await import('queuety/bullmq/register');
  const imports = [BullModule.forRoot({ connection }), BullModule.registerQueue({ name: 'mail' })];
  await import('queuety/bullmq/register');
  if (mistake !== 'no-queuety') imports.push(QueuetyModule.forRoot({ database: 'sqlite::memory:' }));
  if (mistake === 'flow') imports.push(BullModule.registerFlowProducer({ name: 'flows' }));
  const providers = mistake === 'listener' ? [Mailer, Listener] : [Mailer];
  const app = await NestFactory.createApplicationContext(
    { module: class AppModule {}, imports, providers },
    { abortOnError: false, logger: false },
  );
  const job = await app.get(getQueueToken('mail')).add('welcome', {});
  console.log(JSON.stringify({ result: await job.waitUntilFinished() }));
  await app.close();
} catch (error) {
  console.log(JSON.stringify({ error: error.message }));
  process.exit(1);
}
