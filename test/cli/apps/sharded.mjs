import { Inject, Module } from '@nestjs/common';
import { Queuety, QueuetyHandler, QueuetyModule } from 'queuety';

/** It runs in a child process, which must know the job's shard too. */
class Where {
  async handle(_payload, context) {
    await this.queuety.dispatch('sequel');
    return context.shard;
  }
}
Inject(Queuety)(Where.prototype, 'queuety');
QueuetyHandler('where', { isolate: true })(Where);

export default class AppModule {}
Module({
  imports: [
    QueuetyModule.forRoot({
      database: 'sqlite:home.sqlite',
      shards: {
        eu: { database: process.env.EU_URL ?? 'sqlite:eu.sqlite' },
        us: { database: 'sqlite:us.sqlite' },
      },
    }),
  ],
  providers: [Where],
})(AppModule);
