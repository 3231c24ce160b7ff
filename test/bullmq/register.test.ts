import { expect, it } from 'vitest';
import { start } from '../support/processes.js';
import { onRedis } from './redis.js';

// A mistake could leave a queue on Redis, so these apps are given a server.
onRedis('queuety/bullmq/register', (redis) => {
  async function bootWith(mistake: string) {
    const app = start(new URL('mistaken-app.mjs', import.meta.url), {
      args: [mistake],
      env: { REDIS_PORT: redis.connection.port },
    });
    await app.exited;
    expect(app.records, app.stderr).toHaveLength(1);
    return app.records[0];
  }

  it('runs an app without touching the Redis that it names', async () => {
    const connections = async () =>
      /total_connections_received:\d+/.exec(await redis.client.info('stats'))![0];
    const before = await connections();
    expect(await bootWith('none')).toEqual({ result: 'sent' });
    expect(await connections()).toBe(before);
  });

  it.each([
    ['late', /"mail" was registered before queuety\/bullmq\/register was imported.*first line/],
    ['flow', /FlowProducer is not supported.*Use context\.children\(\)/],
    ['listener', /QueueEvents is not supported.*Use queuety\.result\(\)/],
    ['no-queuety', /needs QueuetyModule\.forRoot\(\)/],
  ])('stops the boot of an app with the mistake "%s"', async (mistake, message) => {
    expect((await bootWith(mistake)).error).toMatch(message);
  });
});
