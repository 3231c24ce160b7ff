import { expect, test } from 'vitest';
import { AS_THE_PAGE } from '../dashboard/support.js';
import { range } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { useShop } from './support.js';

const openShop = useShop();

/** Reads as an EventSource does: each call connects anew, and sends the id of the last event. */
function readerOf(shop, jobId: number) {
  const events: any[] = [];
  async function read(isEnough = (_event): unknown => false) {
    const headers = events.length > 0 ? { 'last-event-id': events.at(-1).id } : {};
    const response = await shop.request('GET', `/admin/assistant/${jobId}`, { headers });
    let rest = '';
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      const blocks = (rest + text).split('\n\n');
      rest = blocks.pop()!;
      for (const block of blocks) {
        const { event, id, data } = Object.fromEntries(block.split('\n').map((line) => line.split(/: (.*)/)));
        events.push({ event, id, ...JSON.parse(data) });
        if (await isEnough(events.at(-1))) return;
      }
    }
  }
  return { events, read };
}

const isAnswering = ({ data }) => data?.step === 'answer';

onSqlite("the shop's assistant", (database) => {
  test('is read without a gap or a repeat after a reconnect, a restart of the API and a killed worker', async () => {
    const shop = await openShop(database);
    const worker = await shop.startWorker({ wordMs: 400 });
    const { jobId } = await shop.json('PUT', '/admin/assistant', { question: 'Any orders?' });
    const { events, read } = readerOf(shop, jobId);
    await read(({ seq }) => seq === 2);
    await read(isAnswering);
    const cutOff = read(async () => {
      await worker.kill('SIGKILL');
      await shop.api.kill('SIGTERM');
    });
    // The API may close the connection before it has sent the end of the response.
    await cutOff.catch((error) => expect(error.message).toBe('terminated'));
    expect(events.filter(({ event }) => event)).toEqual([]);

    await shop.startApiAgain();
    await shop.startWorker();
    await read();
    expect(events.pop()).toMatchObject({ event: 'end', status: 'completed' });
    expect(events.map(({ id }) => id)).toEqual(range(events.length, 1).map(String));
    const textOf = (step: string, attempt: number) =>
      events
        .filter((event) => event.data.step === step && event.attempt === attempt)
        .map(({ data }) => data.text)
        .join('');
    const { result } = (await shop.json('GET', '/admin/jobs')).find(({ id }) => id === jobId);
    expect([textOf('plan', 1), textOf('plan', 2)]).toEqual(['I will count the orders.', '']);
    expect(textOf('answer', 1)).toMatch(/^You asked: /);
    expect(textOf('answer', 2)).toBe(result);
    expect(result).toMatch(/^You asked: Any orders\? .* is 0\.$/);
  });

  test('refuses bad requests, and tells a reader that its job is cancelled', async () => {
    const shop = await openShop(database);
    const statusOf = async (...request) => (await shop.request(...request)).status;
    expect(await statusOf('PUT', '/admin/assistant', { body: { question: ' ' } })).toBe(400);
    const { jobId } = await shop.json('PUT', '/admin/assistant', { question: 'Anyone there?' });
    expect(await statusOf('GET', `/admin/assistant/${jobId + 1}`)).toBe(404);
    expect(await statusOf('GET', `/admin/assistant/${jobId}`, { headers: { 'last-event-id': 'x' } })).toBe(
      400,
    );

    await shop.request('POST', `/queues/api/cancel?id=${jobId}`, { headers: AS_THE_PAGE });
    const { events, read } = readerOf(shop, jobId);
    await read();
    expect(events).toMatchObject([{ event: 'end', status: 'cancelled' }]);
  });
});
