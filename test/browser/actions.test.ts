import { expect, it } from 'vitest';
import { fail, jobsOf } from '../dashboard/support.js';
import { eventually, handler } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { statusesOf } from '../support/jobs.js';
import { useBrowser } from './browser.js';
import { bootGuarded, follow, press, rowOf, see, told, toldOfMany } from './support.js';

const open = useBrowser();

const failing = handler('failing', () => fail('No'), { maxAttempts: 1 });

onSqlite("the dashboard's actions", (database) => {
  it('find a job by its payload, change it, run it now and cancel it', async () => {
    const { queuety, at } = await bootGuarded(database);
    const id = await queuety.dispatch('receipt', { order: 4711 }).delay('1d');
    await queuety.batch(jobsOf('receipt', 200));
    const page = await open(at('jobs'));
    await page.getByLabel('Payload or error').fill('4711');
    await page.keyboard.press('Enter');
    await page.getByRole('link', { name: `receipt #${id}`, exact: true }).click();

    await press(page, `Change job ${id}`);
    await page.getByLabel('Priority').selectOption('3');
    await page.getByLabel('Queue').fill(' fast ');
    await press(page, 'Change the job');
    await told(page, 'is changed');
    expect(await queuety.find(id)).toMatchObject({ priority: 3, queue: 'fast', waitingFor: 'time' });
    await press(page, `Run now job ${id}`);
    await told(page, 'is due now');
    expect(await queuety.find(id)).toMatchObject({ waitingFor: 'worker' });
    await see(page, 'It is ready');
    await press(page, `Cancel job ${id}`);
    await press(page, 'Cancel the job');
    await told(page, 'is cancelled');
    expect(await queuety.stats()).toMatchObject({ cancelled: 1 });
  });

  it.each([
    ['Retry', 2, 'Retried', { pending: 63, buried: 0 }],
    ['Cancel', 60, 'Cancelled', { pending: 1, cancelled: 60 }],
    ['Delete', 62, 'Deleted', { pending: 1, buried: 0 }],
  ])('%s all jobs of a filtered list, after showing their count', async (verb, count, done, stats) => {
    const { queuety, at } = await bootGuarded(database);
    const ids = await queuety.batch(jobsOf('mail', 62));
    for (const id of ids.slice(0, 2)) await queuety.bury(id);
    const page = await open(at('jobs?handler=mail'));
    await press(page, `${verb} all`);
    await page.getByRole('heading', { name: `${verb} ${count} jobs?` }).waitFor();
    await queuety.dispatch('mail', 'not counted');
    await press(page, `${verb} them`);
    await toldOfMany(page, done, count);
    await eventually(async () => expect(await queuety.stats()).toMatchObject(stats));
  });

  it("show a workflow's steps, children, log and metadata, and send it its event", async () => {
    const flow = handler('flow', async (_payload, context) => {
      await context.step('split', () => context.log('Split in two'));
      await context.children('embed', jobsOf('part', 2));
      return (await context.waitFor('approval')).data;
    });
    const { queuety, at } = await bootGuarded(database, { providers: [flow, handler('part')] });
    const id = await queuety.dispatch('flow').withMetadata({ tenant: 'acme' });
    await queuety.flush();
    const page = await open(at(`job?id=${id}`));
    for (const text of ['It goes on once it is sent “approval”', 'Split in two', '"acme"'])
      await see(page, text);
    expect(await page.locator('.timeline').count()).toBe(3);

    await press(page, 'Send an event');
    const data = page.getByLabel('Data, as JSON');
    await data.fill('{by');
    await press(page, 'Send it');
    await page.getByRole('dialog').getByText('This is not valid JSON').waitFor();
    expect(await data.inputValue()).toBe('{by');
    await data.fill('{"by":"Zoë"}');
    await press(page, 'Send it');
    await told(page, 'Sent “approval”');
    await queuety.flush();
    expect(await queuety.find(id)).toMatchObject({ result: { by: 'Zoë' } });
    await follow(page, 'children');
    await see(page, 'group of children');
    await rowOf(page, 'part #').waitFor();
    expect(await page.locator('tbody tr').count()).toBe(2);
  });

  it('keep the dialog open for an invalid time, and write only the fields that were changed', async () => {
    const { queuety, at } = await bootGuarded(database);
    const id = await queuety.dispatch('mail');
    const page = await open(at(`job?id=${id}`));
    await press(page, `Change job ${id}`);
    await queuety.reschedule(id, { priority: 3 });
    await page.getByLabel('Due in').fill('soon');
    await press(page, 'Change the job');
    await page.getByRole('dialog').getByText('This must be a duration').waitFor();
    expect(await page.locator('[aria-invalid=true]').inputValue()).toBe('soon');
    await page.getByLabel('Due in').fill('in 1h 30m');
    await press(page, 'Change the job');
    await told(page, 'is changed');
    const { priority, availableAt, createdAt } = await queuety.find(id);
    expect([priority, Math.floor((availableAt - createdAt) / 600_000)]).toEqual([3, 9]);
  });

  it('retry only the errors that Find shows, keep that text, and run an edited copy', async () => {
    const { queuety, at } = await bootGuarded(database, {
      providers: [handler('failing', fail, { maxAttempts: 1 })],
    });
    const ids = await queuety.batch(
      ['No mailbox', 'No card'].map((payload) => ({ handler: 'failing', payload })),
    );
    await queuety.flush();
    const page = await open(at('buried'));
    await page.getByLabel('Find in errors').fill('mailbox');
    await rowOf(page, 'No card').waitFor({ state: 'detached' });
    await follow(page, 'No mailbox');
    await press(page, 'Edit and copy');
    await page.getByRole('dialog').getByLabel('Payload').fill('"Mended"');
    await press(page, 'Run the copy');
    await see(page, '"Mended"');
    await page.goBack();
    await page.goBack();
    await press(page, 'Retry all');
    await page.getByRole('dialog').getByText('match “mailbox”').waitFor();
    await press(page, 'Retry them');
    await toldOfMany(page, 'Retried', 1);
    await eventually(async () => expect(await statusesOf(queuety, ids)).toEqual(['pending', 'buried']));
  });

  it('stop polling for a page after the viewer has left it', async () => {
    const { at } = await bootGuarded(database);
    const page = await open(at('jobs'));
    await page.evaluate(async () => {
      for (let turn = 0; turn < 40; turn++) {
        location.hash = `#/${['limits', 'keys', 'batches', 'jobs'][turn % 4]}`;
        await new Promise((resolve) => setTimeout(resolve, turn));
      }
    });
    await follow(page, 'Schedules');
    await see(page, 'No schedules');
    const views = new Set();
    await page.waitForRequest(/api\/schedules/);
    page.on('request', (request) => views.add(new URL(request.url()).pathname.split('/').at(-1)));
    for (let poll = 0; poll < 2; poll++) await page.waitForRequest(/api\/schedules/);
    // The sidebar polls these two views on every page.
    for (const view of ['overview', 'workers']) views.delete(view);
    expect([...views]).toEqual(['schedules']);
  });

  it('run, pause and resume a schedule', async () => {
    const { queuety, at } = await bootGuarded(database);
    await queuety.schedule('nightly', { handler: 'report', every: '1d' });
    const page = await open(at('schedules'));
    await press(page, 'Run now nightly');
    await told(page, 'Dispatched job');
    await press(page, 'Pause nightly');
    await see(page, 'Paused');
    expect(await queuety.schedules()).toMatchObject([{ paused: true }]);
    await press(page, 'Resume nightly');
    await told(page, 'is resumed');
    expect(await queuety.schedules()).toMatchObject([{ paused: false }]);
    expect(await queuety.count({ handler: 'report' })).toBe(1);
  });

  it('change a limit, mark it, and reset it', async () => {
    const { queuety, at } = await bootGuarded(database, {
      providers: [handler('call', undefined, { rateLimit: [5, 60] })],
    });
    await queuety.flush();
    const page = await open(at('limits'));
    await press(page, 'Change');
    await page.getByRole('dialog').getByLabel('Number').fill(' 50 ');
    await press(page, 'Change the limit');
    await see(page, 'The code has 5');
    expect(await queuety.limits()).toMatchObject([{ max: 50, codedMax: 5 }]);
    await press(page, 'Reset');
    await told(page, 'as in the code again');
    expect(await queuety.limits()).toMatchObject([{ max: 5, isOverridden: false }]);
  });

  it('warn that a rate changes for all of its keys, and show a clear error for an invalid number', async () => {
    const rateLimit = { max: 1, window: '1h', key: (tenant) => tenant };
    const { queuety, at } = await bootGuarded(database, {
      providers: [handler('call', undefined, { rateLimit })],
    });
    await queuety.batch(['a', 'a', 'b', 'b'].map((payload) => ({ handler: 'call', payload })));
    await queuety.flush();
    expect(await queuety.stats()).toMatchObject({ completed: 2 });
    const page = await open(at('limits'));
    await press(page, 'Change');
    const dialog = page.getByRole('dialog');
    await dialog.getByText('it changes for all tenants, not for one').waitFor();
    await dialog.getByLabel('Number').fill('null');
    await press(page, 'Change the limit');
    expect(await dialog.getByRole('alert').textContent()).toBe('This must be a whole number from 0.');
    expect(await page.locator('[aria-invalid=true]').inputValue()).toBe('null');
    await dialog.getByLabel('Number').fill('1,000');
    await press(page, 'Change the limit');
    await told(page, 'The limit is 1,000 now.');
    await queuety.flush();
    expect(await queuety.stats()).toMatchObject({ completed: 4 });
  });

  it("warn that cancelling an order key's first job lets the later jobs run", async () => {
    const { queuety, at } = await bootGuarded(database, { providers: [handler('sync')] });
    const ids = [
      await queuety.dispatch('sync').orderedBy('account 7').delay('1d'),
      await queuety.dispatch('sync').orderedBy('account 7'),
    ];
    await queuety.flush();
    const page = await open(at(`job?id=${ids[0]}`));
    await see(page, /^Due$/);
    await press(page, `Cancel job ${ids[0]}`);
    await page
      .getByRole('dialog')
      .getByText('under an order key are not cancelled: the next one runs')
      .waitFor();
    await press(page, 'Cancel the job');
    await told(page, 'is cancelled');
    await queuety.flush();
    expect(await statusesOf(queuety, ids)).toEqual(['cancelled', 'completed']);
    // A cancelled job will never be due.
    await see(page, /^Cancelled$/);
    expect(await page.locator('dt').allTextContents()).not.toContain('Due');
  });

  it('happen once for a double click', async () => {
    const { queuety, at } = await bootGuarded(database, { providers: [failing] });
    const ids = await queuety.batch(jobsOf('failing', 2));
    await queuety.flush();
    const page = await open(at('jobs?status=buried'));
    await rowOf(page, 'failing').waitFor();
    await page.mouse.move(1, 1);
    await page.getByRole('button', { name: `Retry job ${ids[1]}` }).click();
    await rowOf(page, `#${ids[1]}`).waitFor({ state: 'detached' });
    // The second half lands on the row that has moved up.
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });

    await follow(page, 'Overview');
    await press(page, 'Pause default', 'dblclick');
    await page.getByRole('button', { name: 'Resume default' }).waitFor();
    expect(await queuety.queues()).toMatchObject([{ paused: true }]);
    expect(await statusesOf(queuety, ids)).toEqual(['buried', 'pending']);
  });

  it('do not hit a job that a live update has moved under the pointer', async () => {
    const { queuety, at } = await bootGuarded(database, { providers: [failing] });
    const ids = await queuety.batch(jobsOf('failing', 2));
    await queuety.flush();
    const page = await open(at('jobs?status=buried'));
    await page.getByRole('button', { name: `Retry job ${ids[1]}` }).hover();
    // The page's stopwatch stands still from here on, as if the click came at once.
    await page.evaluate('stopped = performance.now() + 1; performance.now = () => stopped; 0');
    await queuety.delete(ids[1]);
    await rowOf(page, `#${ids[1]}`).waitFor({ state: 'detached' });
    await page.mouse.down();
    await page.mouse.up();
    await told(page, 'The page changed under the pointer');
    expect(await queuety.stats()).toMatchObject({ buried: 1 });
  });

  it('ask for confirmation again if the job has changed while the dialog was open', async () => {
    const { queuety, at } = await bootGuarded(database, { providers: [handler('mail')] });
    const id = await queuety.dispatch('mail');
    const page = await open(at('jobs'));
    await press(page, `Delete job ${id}`);
    await queuety.flush();
    await press(page, 'Delete the job');
    await page.getByRole('heading', { name: `Job ${id} is completed now. Delete` }).waitFor();
    expect(await queuety.find(id)).not.toBeNull();
    await press(page, 'Delete the job');
    await told(page, 'is deleted');

    const batch = await queuety.createBatch(jobsOf('mail', 2)).dispatch();
    await follow(page, 'Batches');
    await press(page, `Cancel batch ${batch}`);
    await queuety.flush();
    await press(page, 'Cancel the batch');
    await told(page, 'has ended meanwhile, so nothing was cancelled');
  });
});
