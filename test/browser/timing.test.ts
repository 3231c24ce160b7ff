import { expect, it } from 'vitest';
import { jobsOf } from '../dashboard/support.js';
import { eventually } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { useBrowser } from './browser.js';
import { bootGuarded, follow, holdRequests, press, see, stopClock, told } from './support.js';

const open = useBrowser();

const shownMessages = (page) => page.locator('.toast span:visible').allTextContents();

/** Gives the URL's fragment once the page has had two frames to react. */
const settledHash = (page) =>
  page.evaluate(
    'new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame)).then(() => location.hash)',
  );

onSqlite('the dashboard with a slow server or a busy browser', (database) => {
  /** Opens a page with two actions. Its clock stands still, and no live update redraws it. */
  async function openSchedule() {
    const { queuety, at } = await bootGuarded(database);
    await queuety.schedule('nightly', { handler: 'report', every: '1d' });
    const page = await open(at('schedules'));
    await see(page, 'nightly');
    await stopClock(page);
    await holdRequests(page, /api\/(overview|workers|schedules)\?/);
    return page;
  }

  it("shows a message for six seconds, although the previous message's time is up earlier", async () => {
    const page = await openSchedule();
    await press(page, 'Run now nightly');
    await told(page, 'Dispatched job');
    await page.clock.runFor(100);
    await press(page, 'Pause nightly');
    await told(page, 'is paused');

    await page.clock.fastForward(5950);
    expect(await shownMessages(page)).toEqual(['“nightly” is paused.']);
    await page.clock.runFor(50);
    expect(await shownMessages(page)).toEqual([]);
  });

  it('shows a repeated failure once, and keeps it past other messages until it is dismissed', async () => {
    const page = await openSchedule();
    const failure = 'The server does not answer.';
    await page.route(/api\/run-schedule/, (route) => route.abort());
    for (let tries = 0; tries < 2; tries++) {
      await press(page, 'Run now nightly');
      await told(page, failure);
    }
    await press(page, 'Pause nightly');
    await told(page, 'is paused');
    expect(await shownMessages(page)).toEqual([failure, '“nightly” is paused.']);

    await page.clock.fastForward(60_000);
    expect(await shownMessages(page)).toEqual([failure]);
    await press(page, 'Dismiss');
    expect(await shownMessages(page)).toEqual([]);
  });

  it('asks to confirm a bulk action that was slow to count only after the open dialog has closed', async () => {
    const { queuety, at } = await bootGuarded(database);
    const [id] = await queuety.batch(jobsOf('mail', 3));
    const page = await open(at('jobs?handler=mail'));
    const answerCount = await holdRequests(page, /api\/count/);
    await press(page, 'Delete all');
    await follow(page, `mail #${id}`);
    await press(page, 'Edit and copy');
    await page.getByRole('dialog').getByLabel('Payload').fill('"Mended"');

    answerCount();
    await told(page, 'Counted 3 jobs.');
    expect(await page.locator('dialog h2').allTextContents()).toEqual([`Run a copy of job ${id}`]);
    await press(page, 'Run the copy');
    await page.getByRole('heading', { name: 'Delete 3 jobs?' }).waitFor();
    await press(page, 'Delete them');
    await eventually(async () => expect((await queuety.list()).items).toMatchObject([{ payload: 'Mended' }]));
  });

  it('stays on the page that the viewer has opened during a slow delete', async () => {
    const { queuety, at } = await bootGuarded(database);
    const id = await queuety.dispatch('mail');
    const page = await open(at(`job?id=${id}`));
    const answerDelete = await holdRequests(page, /api\/delete/);
    await press(page, `Delete job ${id}`);
    await press(page, 'Delete the job');
    await follow(page, 'Schedules');
    await see(page, 'No schedules');

    answerDelete();
    await told(page, 'is deleted');
    await page.waitForResponse(/api\/(schedules|job)\?/);
    expect(await settledHash(page)).toBe('#/schedules');
  });

  it('keeps what is typed into a filter right after the page has appeared', async () => {
    const { at } = await bootGuarded(database);
    const page = await open(at('jobs'));
    await stopClock(page);
    await page.reload();
    await page.getByLabel('Handler').fill('report');
    await page.clock.runFor(100);
    expect(await page.getByLabel('Handler').inputValue()).toBe('report');
  });

  it.each([
    ['jobs?handler=mail', 'Handler', '#/jobs'],
    ['buried?find=mail', 'Find in errors', '#/buried?find=no+card'],
  ])('keeps keystrokes that follow at once on emptying the filter of %s', async (route, label, hash) => {
    const { at } = await bootGuarded(database);
    const page = await open(at(route));
    const field = page.getByLabel(label);
    // A busy browser handles all keystrokes that are waiting before any other event.
    await field.evaluate(async (input: HTMLInputElement) => {
      input.select();
      input.ownerDocument.execCommand('delete');
      for (const key of 'no card ') {
        await Promise.resolve();
        input.ownerDocument.execCommand('insertText', false, key);
      }
    });
    expect([await settledHash(page), await field.inputValue()]).toEqual([hash, 'no card ']);
  });

  it('keeps the focus in a filter that is emptied on a later page of the list', async () => {
    const { at } = await bootGuarded(database);
    const page = await open(at('jobs?handler=mail&cursor=5'));
    const field = page.getByLabel('Handler');
    await field.clear();
    await eventually(async () => expect(await settledHash(page)).toBe('#/jobs'));

    await page.keyboard.type('sms');

    expect(await field.inputValue()).toBe('sms');
  });

  it('lets Tab move from one filter to the next on a later page of the list', async () => {
    const { at } = await bootGuarded(database);
    const page = await open(at('jobs?cursor=5'));
    await page.getByLabel('Handler').pressSequentially('mail');
    await page.keyboard.press('Tab');
    await eventually(async () => expect(await settledHash(page)).toBe('#/jobs?handler=mail'));

    await page.keyboard.type('eu');

    expect(await page.getByLabel('Tag').inputValue()).toBe('eu');
  });

  it.each(['overview', 'jobs?cursor=5', 'jobs?status=buried'])(
    'discards a half-typed filter on going back to %s',
    async (route) => {
      const { at } = await bootGuarded(database);
      const page = await open(at(route));
      await page.getByRole('navigation').first().getByRole('link', { name: 'Jobs' }).click();
      await eventually(async () => expect(await settledHash(page)).toBe('#/jobs'));
      await page.getByLabel('Handler').pressSequentially('sms');

      await page.goBack();
      await settledHash(page);
      await page.keyboard.press('Tab');
      expect(await settledHash(page)).toBe(`#/${route}`);
      await page.goForward();
      expect([await settledHash(page), await page.getByLabel('Handler').inputValue()]).toEqual([
        '#/jobs',
        '',
      ]);
    },
  );

  it('brings the text of Find back on going back, also while that field has the focus', async () => {
    const { at } = await bootGuarded(database);
    const page = await open(at('buried?find=card'));
    const field = page.getByLabel('Find in errors');
    await follow(page, 'Buried');
    await eventually(async () => expect(await field.inputValue()).toBe(''));
    await field.focus();
    await page.goBack();
    await eventually(async () => expect(await field.inputValue()).toBe('card'));
  });
});
