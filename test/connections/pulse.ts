import { expect, onTestFinished } from 'vitest';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { Pulse } from '../../libs/queuety/src/store/workers/pulse.js';
import { enrol, readWorkers } from '../../libs/queuety/src/store/workers/roster.js';
import { boot, eventually } from '../support/app.js';
import { NO_URL } from './support.js';

/** Opening a pulse sends the first one through the driver. The second comes from the bytes that the thread has kept. */
export async function expectThreadToPulse(database: string | object) {
  const { store } = (await boot(NO_URL, { database })).app.get(ENGINE).shard();
  const profile = { handlers: [], queues: null, concurrency: 1, schedules: [] };
  await enrol(
    store,
    { id: 1, host: 'test', pid: 1, profile, hasPresence: 0, pulse: 0, staleMs: 600_000 },
    true,
  );
  const pulse = new Pulse(() => {});
  onTestFinished(() => pulse.close());
  await pulse.open(store, 1);
  await eventually(async () => expect((await store.read(readWorkers))[0].pulse).toBeGreaterThan(1));
  pulse.close();
}
