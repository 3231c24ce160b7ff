import { QueuetySchedule } from 'queuety';
import { expect, it } from 'vitest';
import { boot, handler } from '../support/app.js';
import { onSqlite } from '../support/engines.js';

const newService = () =>
  class AppService {
    nightly() {}
  };

onSqlite('Two services with a class of the same name', (database) => {
  it("do not resume each other's paused schedules", async () => {
    const Billing = newService();
    const { prototype } = Billing;
    QueuetySchedule({ cron: '0 3 * * *' })(
      prototype,
      'nightly',
      Object.getOwnPropertyDescriptor(prototype, 'nightly')!,
    );
    const { queuety } = await boot(database, { providers: [Billing] });
    await queuety.flush();
    await queuety.pauseSchedule('AppService.nightly');
    await (await boot(database, { providers: [newService(), handler('other')] })).queuety.flush();
    await queuety.flush();
    expect(await queuety.schedules()).toMatchObject([{ name: 'AppService.nightly', paused: true }]);
  });
});
