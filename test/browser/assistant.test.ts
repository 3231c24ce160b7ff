import { expect, it } from 'vitest';
import { LOGIN, useShop } from '../example/support.js';
import { onSqlite } from '../support/engines.js';
import { useBrowser } from './browser.js';

const open = useBrowser();
const openShop = useShop();

onSqlite("the page of the shop's assistant", (database) => {
  it('goes on after a restart of the API, and drops the text of a killed worker', async () => {
    const shop = await openShop(database);
    const worker = await shop.startWorker({ wordMs: 400 });
    const page = await open(`${shop.origin}/admin/assistant`, { httpCredentials: LOGIN });
    const shows = (id: string, text: string) => page.locator(`#${id}`, { hasText: text }).waitFor();
    const texts = () => page.locator('#plan, #answer').allTextContents();
    await page.getByLabel('Question').fill('Any <b>orders</b>?');
    await page.getByRole('button', { name: 'Ask' }).click();

    await shows('answer', 'You asked:');
    await worker.kill('SIGKILL');
    await shop.api.kill('SIGTERM');
    await shows('status', 'Reconnecting');
    await shop.startApiAgain();
    await shop.startWorker();
    await shows('status', 'The job is completed.');

    const job = (await shop.json('GET', '/admin/jobs')).find(({ handler }) => handler === 'answer_question');
    expect(job.result).toMatch(/^You asked: Any <b>orders<\/b>\? /);
    expect(await texts()).toEqual(['I will count the orders.', job.result]);

    await page.reload();
    await shows('status', 'The job is completed.');
    expect(await texts()).toEqual(['I will count the orders.', job.result]);
  });
});
