// An app with an encrypted queue, and a handler whose name BullMQ's jobs of another queue have too.
import { Module } from '@nestjs/common';
import { QueuetyHandler, QueuetyModule } from 'queuety';

class Send {
  handle() {}
}
QueuetyHandler('send', { queue: 'texts' })(Send);

export class AppModule {}
Module({
  imports: [
    QueuetyModule.forRoot({ database: process.env.QUEUE_URL, encryption: { keys: [process.env.QUEUE_KEY] } }),
  ],
  providers: [Send],
})(AppModule);
