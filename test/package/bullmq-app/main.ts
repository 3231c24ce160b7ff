import 'queuety/bullmq/register';
import { BullModule, InjectQueue, Processor, WorkerHost } from '@nestjs/bullmq';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Job, Queue, UnrecoverableError } from 'bullmq';
import { Queuety, QueuetyModule } from 'queuety';
import { QueueEvents } from 'queuety/bullmq';

@Processor('greetings')
class Greeter extends WorkerHost {
  async process(job: Job<{ name?: string }>) {
    if (!job.data.name) throw new UnrecoverableError('There is no name.');
    return `Hello, ${job.data.name}`;
  }
}

@Injectable()
class Greetings {
  private readonly events = new QueueEvents('greetings', { connection: {} });

  constructor(@InjectQueue('greetings') private readonly queue: Queue) {}

  async greet(name?: string) {
    const job = await this.queue.add('greet', { name }, { attempts: 3 });
    return job.waitUntilFinished(this.events).catch((error: Error) => error.message);
  }
}

@Module({
  imports: [
    QueuetyModule.forRoot(),
    BullModule.registerQueue({ name: 'greetings', forceDisconnectOnShutdown: true }),
  ],
  providers: [Greeter, Greetings],
})
class AppModule {}

async function main() {
  const app = await NestFactory.createApplicationContext(AppModule, {
    logger: ['warn', 'error'],
    abortOnError: false,
  });
  app.useLogger(false);
  const answers = [await app.get(Greetings).greet('BullMQ'), await app.get(Greetings).greet()];
  const { items } = await app.get(Queuety).list({ order: 'oldest' });
  console.log(
    JSON.stringify({ answers, jobs: items.map((job) => `${job.handler} ${job.status} ${job.attempts}`) }),
  );
  await app.close();
}

void main();
