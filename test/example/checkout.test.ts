import { expect, test } from 'vitest';
import { AS_THE_PAGE } from '../dashboard/support.js';
import { eventually } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';
import { useShop } from './support.js';

const openShop = useShop();

onEveryEngine("the shop's checkout", (database) => {
  test('ships when it is packed, and is undone by a new worker when the dashboard cancels it', async () => {
    const shop = await openShop(database);
    const worker = await shop.startWorker();
    /** Numbers the ledger's entries from 1, since a server may give out ids in larger steps. */
    const seen: string[] = [];
    function renumbered(answer: unknown) {
      const numberOf = (id: string) => `#${seen.indexOf(id) + 1 || seen.push(id)}`;
      return JSON.parse(JSON.stringify(answer).replace(/#\d+/g, numberOf));
    }
    const show = (id: number) => shop.json('GET', `/admin/checkouts/${id}`).then(renumbered);
    async function checkOut(sku: string) {
      const { jobId } = await shop.json('PUT', '/admin/checkouts', { sku, quantity: 2 });
      await eventually(async () =>
        expect(await show(jobId)).toMatchObject({ status: 'pending', ledger: { length: 2 } }),
      );
      return jobId;
    }

    const shipped = await checkOut('mug');
    const pack = () => shop.json('PUT', `/admin/checkouts/${shipped}/packed`);
    const answers = [await pack(), await pack()];
    expect(renumbered(answers)).toEqual([{ parcel: '#3' }, { parcel: '#3' }]);
    expect(await show(shipped)).toEqual({
      status: 'completed',
      undo: null,
      ledger: ['#1 reserve 2 x mug', '#2 charge', '#3 ship'],
    });

    const cancelled = await checkOut('kettle');
    await worker.kill('SIGTERM');
    const action = `/queues/api/cancel?id=${cancelled}&status=pending`;
    expect((await shop.request('POST', action, { headers: AS_THE_PAGE })).status).toBe(200);
    expect(await show(cancelled)).toMatchObject({
      status: 'cancelled',
      undo: 'pending',
      ledger: { length: 2 },
    });

    await shop.startWorker();
    await eventually(async () =>
      expect(await show(cancelled)).toEqual({
        status: 'cancelled',
        undo: 'done',
        ledger: ['#4 reserve 2 x kettle', '#5 charge', '#6 refund #5', '#7 release #4'],
      }),
    );
    expect((await shop.request('PUT', `/admin/checkouts/${cancelled}/packed`)).status).toBe(409);
  });
});
