import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ApiModule } from './api.module.js';

// An EventSource reconnects over its kept-alive connection, which would keep a closing server open for ever.
const app = await NestFactory.create(ApiModule, { forceCloseConnections: true });
app.enableShutdownHooks();
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
new Logger('Shop').log(`Listening on ${await app.getUrl()}`);
