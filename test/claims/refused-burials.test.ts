import { JobBuried, UnrecoverableException } from 'queuety';
import { expect, it, onTestFinished } from 'vitest';
import { boot, handler } from '../support/app.js';
import { createDatabase } from '../support/engines.js';

/** Runs a job that fails, on a database with a trigger that refuses the given write. */
async function buryDespite(refusedWrite: (id: number) => string) {
  const database = await createDatabase('sqlite');
  onTestFinished(database.drop);
  const alerts: unknown[] = [];
  const providers = [
    handler('work', () => Promise.reject(new UnrecoverableException('Failed'))),
    handler('alert', (burial) => void alerts.push(burial), { on: JobBuried }),
  ];
  const { queuety } = await boot(database, { providers });
  const id = await queuety.dispatch('work');
  await database.query(
    `CREATE TRIGGER refuse BEFORE ${refusedWrite(id)} BEGIN SELECT RAISE(ABORT, 'No.'); END`,
  );
  await queuety.flush();
  await queuety.flush();
  return { job: await queuety.find(id), alerts };
}

it('publishes JobBuried for a job that is buried because sqlite refuses its outcome', async () => {
  // An ordinary burial sets this column, and the burial of last resort does not.
  const { job, alerts } = await buryDespite(
    (id) => `UPDATE OF wait_order ON queuety_jobs WHEN NEW.id = ${id} AND NEW.finished_at > 0`,
  );
  expect(job).toMatchObject({ status: 'buried', lastError: { message: expect.stringContaining('No.') } });
  expect(alerts).toMatchObject([{ id: job.id, handler: 'work', error: { message: job.lastError.message } }]);
});

it("buries a job without JobBuried if sqlite refuses the subscriber's job", async () => {
  const { job, alerts } = await buryDespite(() => "INSERT ON queuety_jobs WHEN NEW.handler = 'alert'");
  expect(job.status).toBe('buried');
  expect(alerts).toEqual([]);
});
