import { expect, it } from 'vitest';
import { ADAPTERS, bootDashboard, fail, jobsOf, mount, requestOf } from '../dashboard/support.js';
import { shardsBeside } from '../shards/support.js';
import { eventually, handler } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { useBrowser } from './browser.js';
import { follow, press, see, toldOfMany } from './support.js';

const open = useBrowser();

const failing = handler('failing', fail, { maxAttempts: 1 });

it.each(Object.keys(ADAPTERS))(
  'works behind a guard on %s, with and without a trailing slash',
  async (platform) => {
    const guard = { canActivate: (context) => requestOf(context).query.key === 'secret' };
    const prepare = (app) => app.setGlobalPrefix('v1');
    const { origin, queuety } = await mount(platform, { guards: [guard] }, { prepare });
    await queuety.dispatch('mail').onQueue('emails');
    await press(await open(`${origin}/v1/queuety?key=secret`), 'Pause emails');
    const page = await open(`${origin}/v1/queuety/?key=secret`);
    await press(page, 'Resume emails');
    await page.getByRole('button', { name: 'Pause emails' }).waitFor();
  },
);

onSqlite('the dashboard in a browser', (database) => {
  it('explains each empty page, and then shows new jobs without a reload', async () => {
    const { server, queuety } = await bootDashboard(database);
    const page = await open(server.url);
    for (const [section, text] of Object.entries({
      Jobs: 'No jobs here',
      Buried: 'Nothing is buried',
      Workers: 'No worker is running',
      Limits: 'No limit is in use',
      Keys: 'No key has jobs waiting',
      Schedules: 'No schedules',
      Batches: 'No batches',
      Overview: 'No jobs yet',
    })) {
      await follow(page, section);
      await see(page, text);
    }
    await queuety.dispatch('mail').onQueue('emails');
    await see(page, 'No live worker serves the queue "emails"');
    await eventually(async () => expect(await page.locator('canvas').count()).toBe(4));
  });

  it('switches to another shard, and acts on that one', async () => {
    const { server, queuety } = await bootDashboard(database, { shards: await shardsBeside(database, 'eu') });
    await queuety.dispatch('mail').onQueue('emails');
    await queuety.shard('eu').dispatch('mail').onQueue('letters');
    const page = await open(server.url);
    await page.getByRole('button', { name: 'Pause emails' }).waitFor();

    await page.getByLabel('Shard').selectOption('eu');
    await press(page, 'Pause letters');

    await eventually(async () =>
      expect(await queuety.shard('eu').queues()).toMatchObject([{ paused: true }]),
    );
    expect(await queuety.queues()).toMatchObject([{ queue: 'emails', paused: false }]);
  });

  it('filters and pages jobs, and says why one waits', async () => {
    const { server, queuety } = await bootDashboard(database);
    const [first] = await queuety.batch(jobsOf('mail', 60));
    await queuety.dispatch('report').after(first);
    const page = await open(`${server.url}#/jobs`);
    await follow(page, 'Older');
    await page.getByRole('link', { name: `mail #${first}`, exact: true }).waitFor();
    await page.getByLabel('Handler').fill(' report ');
    await page.keyboard.press('Enter');
    await follow(page, 'report #');
    await see(page, `It runs once job ${first} has completed`);
    await follow(page, `job ${first}`);
    await see(page, 'no live worker serves the queue “default”');
  });

  it('retries a group and cancels a batch once that is confirmed', async () => {
    const { server, queuety } = await bootDashboard(database, { providers: [failing] });
    await queuety.batch(
      ['Declined', 'Declined', 'Timed out'].map((payload) => ({ handler: 'failing', payload })),
    );
    await queuety.flush();
    const batch = await queuety.createBatch(jobsOf('mail', 3)).dispatch();
    const page = await open(`${server.url}#/buried`);
    await press(page, 'Retry all');
    await press(page, 'Go back');
    await press(page, 'Retry group Error: Declined');
    await press(page, 'Retry them');
    await toldOfMany(page, 'Retried', 2);
    await follow(page, 'Batches');
    await press(page, `Cancel batch ${batch}`);
    await press(page, 'Cancel the batch');
    await see(page, '3 cancelled');
    await eventually(async () =>
      expect(await queuety.stats()).toMatchObject({ pending: 2, buried: 1, cancelled: 3 }),
    );
  });

  it('deletes a job by keyboard alone', async () => {
    const { server, queuety } = await bootDashboard(database);
    const id = await queuety.dispatch('mail');
    const page = await open(server.url);
    const keys = async (...names: string[]) => {
      for (const name of names) await page.keyboard.press(name);
    };
    await see(page, 'Oldest wait');
    await keys('g', 'w');
    await see(page, 'No worker is running');
    await keys('/', ...String(id), 'Enter');
    await see(page, `mail #${id}`);
    await keys('Tab', 'Tab', 'Enter');
    await page.getByRole('dialog').waitFor();
    await keys('Escape');
    await page.locator('dialog').waitFor({ state: 'detached' });
    expect(await queuety.find(id)).not.toBeNull();
    await keys('Enter');
    await page.getByRole('dialog').waitFor();
    await keys('Tab', 'Enter');
    await see(page, 'No worker is running');
    expect(await queuety.find(id)).toBeNull();
  });

  it('shows markup as text, and fits long names and actions in narrow windows', async () => {
    const markup = `<img src=x onerror=alert(1)></script>${'x'.repeat(120)}`;
    async function handle(_payload, context) {
      context.log(markup);
      await context.step(markup, () => markup);
      fail(markup);
    }
    const config = { maxAttempts: 1, rateLimit: [1, 3600], orderedBy: () => markup };
    const { server, queuety } = await bootDashboard(database, {
      providers: [handler(markup, handle, config)],
    });
    const id = await queuety.dispatch(markup, markup).onQueue(markup).withMetadata({ markup });
    await queuety.createBatch(jobsOf(markup, 3)).dispatch();
    await queuety.dispatch(markup).delay('1h');
    await queuety.flush();
    await queuety.schedule(markup, { handler: markup, every: '1h' });
    const page = await open(server.url);
    const search = `jobs?search=${encodeURIComponent(markup)}`;
    for (const route of [
      'overview',
      'jobs',
      search,
      `job?id=${id}`,
      'buried',
      'limits',
      'keys',
      'schedules',
      'batches',
    ]) {
      await page.goto(`${server.url}#/${route}`);
      await page.reload();
      await page.locator('td, pre').filter({ hasText: '<img src=x' }).first().waitFor();
      expect(await page.locator('img').count()).toBe(0);
      for (const width of [360, 700, 800, 900, 901, 1024]) {
        await page.setViewportSize({ width, height: 740 });
        const overflow = () =>
          page.evaluate(`[
            document.documentElement.scrollWidth - innerWidth,
            ...[...document.querySelectorAll('td button')].map(
              (button) => button.getBoundingClientRect().right - button.closest('.card').getBoundingClientRect().right),
          ].filter((pixels) => pixels > 0)`);
        await eventually(async () => expect(await overflow(), `${route} at ${width}`).toEqual([]));
      }
    }
  });

  it("follows the system's theme until one is chosen, and remembers that", async () => {
    const { server } = await bootDashboard(database);
    const page = await open(server.url, { colorScheme: 'dark' });
    const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    const dark = await background();
    await press(page, 'Theme: auto');
    await eventually(async () => expect(await background()).not.toBe(dark));
    await page.reload();
    await page.getByRole('button', { name: 'Theme: light' }).waitFor();
    expect(await background()).not.toBe(dark);
  });

  it('stops polling in a hidden tab', async () => {
    const { server } = await bootDashboard(database);
    const page = await open(server.url);
    await see(page, 'No jobs yet');
    const setHidden = (value: boolean) =>
      page.evaluate(`Object.defineProperty(document, 'hidden', { value: ${value}, configurable: true });
        document.dispatchEvent(new Event('visibilitychange'))`);
    await setHidden(true);
    await page.evaluate('calls = 0; real = fetch; fetch = (...args) => (calls++, real(...args)); 0');
    await page.waitForTimeout(3000);
    expect(await page.evaluate('calls')).toBe(0);
    await setHidden(false);
    expect(await page.evaluate('calls')).toBeGreaterThan(0);
  });

  it('says when a job is missing, and keeps showing its data through an outage', async () => {
    const { server, queuety } = await bootDashboard(database);
    const id = await queuety.dispatch('mail');
    const page = await open(`${server.url}#/job?id=${id + 1}`);
    await see(page, `There is no job ${id + 1}`);
    await follow(page, 'Jobs');
    await see(page, `mail #${id}`);
    await page.context().setOffline(true);
    await see(page, 'The server does not answer. This shows what was last seen.');
    await see(page, `mail #${id}`);
    await page.context().setOffline(false);
    await page.getByRole('alert').waitFor({ state: 'detached' });
  });
});
