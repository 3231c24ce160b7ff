import { Module } from '@nestjs/common';
import { QueuetyHandler, QueuetyModule } from 'queuety';

class Digest {
  handle() {}
}
QueuetyHandler('digest', { tags: ({ userId }) => [`user:${userId}`] })(Digest);

export default class AppModule {}
Module({
  imports: [QueuetyModule.forRoot({ worker: true, shards: { eu: { database: process.env.EU_URL } } })],
  providers: [Digest],
})(AppModule);
