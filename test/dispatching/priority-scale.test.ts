import { expect, it } from 'vitest';
import { boot, range } from '../support/app.js';
import { onEveryEngine, onSqlite } from '../support/engines.js';

onEveryEngine('priorityScale', (database) => {
  it("keeps each queue's first four numbers, in ascending order", async () => {
    const { queuety } = await boot(database);
    expect(await queuety.priorityScale('mail')).toEqual([]);
    for (const number of [100, 2, 100, 30]) await queuety.priorityScale('mail', number);
    expect(await queuety.priorityScale('mail', 2_097_152)).toEqual([2, 30, 100, 2_097_152]);
    expect(await queuety.priorityScale('mail', 1)).toEqual([2, 30, 100, 2_097_152]);
    expect(await queuety.priorityScale('Mail', 1)).toEqual([1]);
    expect(await queuety.queues()).toEqual([]);
  });

  it('loses no number when several apps add at once', async () => {
    const apps = [await boot(database), await boot(database), await boot(database)];
    const scales = await Promise.all(
      range(12, 1).map((at) => apps[at % 3].queuety.priorityScale('mail', at)),
    );
    const final = await apps[0].queuety.priorityScale('mail');
    expect(final).toHaveLength(4);
    for (const [at, scale] of scales.entries()) {
      expect(final).toEqual(expect.arrayContaining(scale));
      expect(scale.includes(at + 1) || scale.length === 4).toBe(true);
    }
  });
});

onSqlite('priorityScale', (database) => {
  it('only reads if it adds nothing', async () => {
    const { queuety } = await boot(database);
    await queuety.priorityScale('mail', 5);
    await database.query(
      "CREATE TRIGGER no_writes BEFORE INSERT ON queuety_controls BEGIN SELECT RAISE(ABORT, 'written'); END",
    );
    expect(await queuety.priorityScale('mail', 5)).toEqual([5]);
    expect(await queuety.priorityScale('other')).toEqual([]);
    await expect(queuety.priorityScale('mail', 6)).rejects.toThrow();
  });

  it('refuses a bad queue or number', async () => {
    const { queuety } = await boot(database);
    await expect(queuety.priorityScale('', 1)).rejects.toThrow("A queue's name must be");
    for (const number of [0, -1, 1.5, NaN, null])
      await expect(queuety.priorityScale('mail', number)).rejects.toThrow('a whole number from 1');
    expect(await queuety.priorityScale('mail')).toEqual([]);
  });
});
