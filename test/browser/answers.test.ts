import { expect, it, onTestFinished } from 'vitest';
import { serveDashboard } from '../../libs/queuety/src/dashboard/standalone.js';
import { bootDashboard, fail, jobsOf } from '../dashboard/support.js';
import { reaches, startWorker } from '../faults/faulty-worker.js';
import { eventually, handler, latch, range } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { useBrowser } from './browser.js';
import { bootGuarded, follow, press, rowOf, see, told } from './support.js';

const open = useBrowser();

const failing = handler('failing', fail, { maxAttempts: 1 });
const rowsAre = (page, count: number) =>
  eventually(async () => expect(await page.locator('tbody tr').count()).toBe(count));

onSqlite("the dashboard's pages", (database) => {
  it('put the commonest errors first, and reach every group', async () => {
    const { queuety, at } = await bootGuarded(database, { providers: [failing] });
    const messages = [
      ...range(300).map((n) => `Order ${n} not found`),
      ...range(200).map((n) => `550 Mailbox user${n}@example.com is unavailable`),
      ...range(150).map((n) => `No such customer: 'cus_${n.toString(36)}'`),
      ...range(60).map((n) => `Rare ${'z'.repeat(n + 1)}`),
    ];
    await queuety.batch(messages.map((payload) => ({ handler: 'failing', payload })));
    await queuety.flush({ concurrency: 100 });
    const page = await open(at('buried'));
    await see(page, '1 to 50 of 63');
    expect((await page.locator('td a.count').allTextContents()).slice(0, 4)).toEqual([
      '300',
      '200',
      '150',
      '1',
    ]);
    await press(page, 'Next');
    await rowsAre(page, 13);
    await page.getByLabel('Find in errors').fill('MAILBOX');
    await follow(page, '200');
    await see(page, 'Buried with “Error: 550 Mailbox # is unavailable”');
  });

  it.each(['killed', 'blocked'])(
    'warn of a %s worker, also on the page of its job, and of an overdue schedule',
    async (fate) => {
      const { queuety, at, advance } = await bootGuarded(database);
      const worker = startWorker(database);
      const id = await queuety.dispatch(fate === 'killed' ? 'stubborn' : 'burn', '/no/such/file');
      await worker.recorded({ started: id });
      if (fate === 'killed') await (worker.child.kill('SIGKILL'), worker.exited);
      await queuety.schedule('nightly', { handler: 'quick', every: '1m' });
      advance(120);

      const page = await open(at('overview'));
      await see(page, 'The schedule "nightly" is overdue');
      await see(page, /has been silent for .* with 1 processing job/);
      await follow(page, 'Show the jobs');
      await see(page, 'its worker is silent');
      await follow(page, `#${id}`);
      await see(page, 'Its worker is silent');
      await follow(page, 'Workers');
      await rowOf(page, `process ${worker.child.pid}`).getByText('Silent').waitFor();
      await follow(page, 'Schedules');
      await see(page, 'Overdue');
    },
  );

  it('give the true reason why a job waits', async () => {
    const providers = [
      failing,
      handler('rated', undefined, { rateLimit: [1, 60] }),
      handler('released', (_payload, context) => context.release('1d')),
    ];
    const { queuety, at, advance } = await bootGuarded(database, { providers });
    const [, onceHeld] = await queuety.batch(jobsOf('rated', 2));
    const released = await queuety.dispatch('released');
    const dependent = await queuety.dispatch('released').after(await queuety.dispatch('failing', 'No'));
    const delayed = await queuety.dispatch('released').delay('1d');
    await queuety.flush();
    advance(120);

    const page = await open(at('overview'));
    for (const [id, reason] of [
      [onceHeld, 'It is ready, but no live worker serves'],
      [released, 'Its handler has released it'],
      [dependent, 'That job is buried'],
      [delayed, /It is delayed[^]*No live worker serves/],
    ] as const) {
      await page.goto(at(`job?id=${id}`));
      await see(page, `#${id}`);
      await eventually(async () => expect(await page.getByRole('main').textContent()).toMatch(reason));
    }
  });

  it('say that a workflow waits for its children, also if it once waited for another job', async () => {
    const flow = handler('flow', (_payload, context) =>
      context.children(
        'parts',
        jobsOf('part', 2, () => ({ delay: '1d' })),
      ),
    );
    const { queuety, at } = await bootGuarded(database, { providers: [flow, handler('part')] });
    const id = await queuety.dispatch('flow').after(await queuety.dispatch('part'));
    await queuety.flush();
    const page = await open(at(`job?id=${id}`));
    expect(await page.locator('.notice.info').textContent()).toContain('0 of 2 have completed');
    await page.goto(at('jobs?handler=flow'));
    expect(await rowOf(page, `flow #${id}`).textContent()).toContain('waits for its children');
  });

  it('page the audit both ways, with the keyboard at the top of each page', async () => {
    const { server, act } = await bootDashboard(database);
    for (const number of range(160)) await act('pause', { queue: `q${number}.` });
    const page = await open(`${server.url}#/audit`);
    for (const [link, top] of [
      ['Older', 109],
      ['Older', 59],
      ['Older', 9],
      ['Newer', 59],
      ['Newer', 109],
      ['Newer', 159],
    ] as const) {
      await follow(page, link);
      await eventually(async () => expect(await rowOf(page, 'Pause').textContent()).toContain(`q${top}.`));
      expect(await page.evaluate('document.activeElement.tagName')).toBe('MAIN');
    }
    expect(await page.getByRole('link', { name: 'Newer' }).count()).toBe(0);
  });

  it("chart one handler's last five minutes, and list the runs of one of its schedules", async () => {
    const { queuety, at, advance } = await bootGuarded(database, {
      providers: [handler('report'), handler('other')],
    });
    for (const name of ['europe', 'america'])
      await queuety.schedule(name, { handler: 'report', every: '1d' });
    const run = await queuety.runSchedule('europe');
    await queuety.flush();
    await queuety.metrics();
    advance(20 * 60);
    await queuety.runSchedule('america');
    await queuety.dispatch('other');
    await queuety.flush();
    await queuety.metrics();

    const page = await open(at('overview'));
    await rowOf(page, 'report').locator('a[href^="#/overview"]').click();
    await see(page, 'The charts show only the handler “report”');
    const completedAre = (count: string[]) =>
      eventually(async () =>
        expect(await page.locator('td[data-label=Completed]').allTextContents()).toEqual(count),
      );
    await completedAre(['2']);
    await follow(page, '5m');
    await completedAre(['1']);

    await follow(page, 'Schedules');
    await follow(page, 'europe');
    await see(page, `report #${run}`);
    await rowsAre(page, 1);
  });

  it('say that a budget has too little room, and that a count is partial while workers are full', async () => {
    const { open: finish, opened } = latch();
    const { queuety, at } = await bootGuarded(database, {
      worker: { concurrency: 2 },
      budgets: { queues: { default: 10 } },
      providers: [
        handler('heavy', () => opened, { costUnits: 6 }),
        handler('free', () => opened, { queue: 'free' }),
      ],
    });
    onTestFinished(() => finish());
    const [, held] = await queuety.batch(jobsOf('heavy', 2));
    await reaches(queuety, held, { waitingFor: 'budget' });
    await reaches(queuety, await queuety.dispatch('free'), { status: 'processing' });
    await queuety.batch(jobsOf('heavy', 200));

    const page = await open(at(`job?id=${held}`));
    await see(page, 'needs 6 units, and only 4 are free');
    await follow(page, 'Limits');
    await see(page, 'at least');
  });

  it('rank limits by the jobs that they hold, link to those, and find a key in any case', async () => {
    const rateLimit = { max: 1, window: '1h', key: (tenant) => tenant };
    const { queuety, at } = await bootGuarded(database, {
      providers: [handler('call', undefined, { rateLimit })],
    });
    const tenants = [...range(90).map((n) => `tenant ${n}`), 'tenant 3', ...range(8).map(() => 'Ärzte')];
    await queuety.batch(tenants.map((payload) => ({ handler: 'call', payload })));
    await queuety.flush();
    const page = await open(at('limits'));
    await see(page, '1 to 50 of 91');
    expect(await page.locator('tbody tr').first().textContent()).toContain('Ärzte');
    await page.getByLabel('Find a limit').fill('ärzte');
    await page.keyboard.press('Enter');
    await page.getByText('1 to 50 of 91').waitFor({ state: 'detached' });
    await follow(rowOf(page, 'Ärzte'), '7');
    await see(page, 'Held by one limit');
    await rowsAre(page, 7);
  });

  it('link a key to its jobs, and to the job that holds it up', async () => {
    const providers = [handler('hook', undefined, { orderedBy: () => 'account 7' })];
    const { queuety, at } = await bootGuarded(database, { providers });
    const [first] = await queuety.batch(jobsOf('hook', 4, (n) => ({ delay: n ? 0 : 3600 })));
    await queuety.flush();
    const page = await open(at('keys'));
    await rowOf(page, 'account 7')
      .getByRole('link', { name: `job ${first}` })
      .waitFor();
    await follow(page, '3');
    await rowsAre(page, 3);
    await see(page, 'behind an earlier job');
  });

  it('sort, search and page handlers, batches and schedules', async () => {
    const names = range(210).map((n) => `task ${n}`);
    const { queuety, at } = await bootGuarded(database, { providers: names.map((name) => handler(name)) });
    for (const name of names) {
      await queuety.createBatch(jobsOf(name, name === 'task 7' ? 2 : 1)).dispatch();
      await queuety.schedule(name, { handler: name, every: '1d' });
    }
    await queuety.flush();
    await queuety.metrics();

    const page = await open(at('overview'));
    const leads = (name: string) =>
      eventually(async () =>
        expect(await page.locator('tbody').last().locator('.name').first().textContent()).toMatch(name),
      );
    for (const [section, finder, column, first] of [
      ['Overview', 'Find in handlers', 'Handler', 'task 0'],
      ['Batches', 'Handler or id', 'Jobs', 'task 7'],
      ['Schedules', 'Find a schedule', 'Schedule', 'task 0'],
    ]) {
      await follow(page, section);
      await see(page, '1 to 50 of 210');
      await page.getByRole('button', { name: 'Next', exact: true }).click();
      await see(page, '51 to 100 of 210');
      await page.getByRole('button', { name: `Sort by ${column}` }).click();
      await leads(first);
      await page.getByLabel(finder).fill('TASK 209');
      await page.keyboard.press('Enter');
      await leads('task 209');
    }
  });

  it("give a batch's handlers, counts and state, and a schedule's outcome and local time", async () => {
    const { queuety, at, advance } = await bootGuarded(database, { providers: [failing, handler('mail')] });
    const batch = await queuety
      .createBatch(jobsOf('mail', 300, (n) => ({ delay: n < 20 ? 0 : '9d' })))
      .dispatch();
    await queuety.schedule('berlin', { handler: 'failing', cron: '0 3 * * *', timeZone: 'Europe/Berlin' });
    advance(26 * 3600);
    await queuety.flush();
    await queuety.cancelBatch(batch);

    const page = await open(at('batches'));
    expect(await rowOf(page, 'mail').textContent()).toMatch(
      /Cancelled.*20 completed, 0 buried, 280 cancelled, 0 pending/,
    );
    await follow(page, '20');
    await rowsAre(page, 20);
    await follow(page, 'Schedules');
    expect(await rowOf(page, 'berlin').textContent()).toMatch(/Buried.*started.*0?3:00/);
  });

  it('find a job by its key, and the other jobs with its tag', async () => {
    const { queuety, at } = await bootGuarded(database, { providers: [handler('mail')] });
    const [id] = await queuety.batch(
      jobsOf('mail', 3, (n) => ({ unique: `user:${n}`, tags: [`tenant:${n % 2}`] })),
    );
    await queuety.flush();
    const page = await open(at('jobs'));
    await rowsAre(page, 3);
    await page.getByLabel('Job key').fill('user:0');
    await page.keyboard.press('Enter');
    await rowsAre(page, 1);
    await follow(page, `#${id}`);
    await follow(page, 'tenant:0');
    await rowsAre(page, 2);
  });

  it('keep a typed handler when a status is chosen', async () => {
    const { queuety, at } = await bootGuarded(database);
    const ids = await queuety.batch([...jobsOf('mail', 2), ...jobsOf('other', 1)]);
    for (const id of ids.slice(1)) await queuety.bury(id);
    const page = await open(at('jobs'));
    await rowsAre(page, 3);
    await page.getByLabel('Handler').fill('mail');
    // The page has time to redraw while a person holds the button down.
    await page.getByRole('main').getByRole('link', { name: 'Buried' }).click({ delay: 100 });
    await rowsAre(page, 1);
    expect(page.url()).toMatch(/handler=mail&status=buried$/);
  });

  it('come back to the same place from a job, also after deleting it, and page both ways', async () => {
    const { queuety, at } = await bootGuarded(database);
    const ids = await queuety.batch(jobsOf('mail', 160));
    const page = await open(at('jobs?handler=mail'));
    for (const [link, top] of [
      ['Older', 109],
      ['Older', 59],
      ['Newer', 109],
    ] as const) {
      await follow(page, link);
      await eventually(async () => expect(await rowOf(page, 'mail').textContent()).toContain(`#${ids[top]}`));
    }
    const link = page.getByRole('link', { name: `mail #${ids[80]}`, exact: true });
    await link.scrollIntoViewIfNeeded();
    // After a deletion, a page that Newer has opened fills up from above. So the place is that of the row above the link.
    const above = page.getByRole('link', { name: `mail #${ids[81]}`, exact: true });
    const place = async () => {
      const hash = await page.evaluate('new Promise(requestAnimationFrame).then(() => location.hash)');
      return [hash, Math.round((await above.boundingBox()).y)];
    };
    const before = await place();
    expect(await page.evaluate('scrollY')).toBeGreaterThan(0);

    await link.click();
    await see(page, 'Payload');
    await page.goBack();
    await eventually(async () => expect(await place()).toEqual(before));
    await link.click();
    await see(page, 'Payload');
    await press(page, `Delete job ${ids[80]}`);
    await press(page, 'Delete the job');
    await told(page, 'is deleted');
    await eventually(async () => expect(await place()).toEqual(before));
  });

  it('show Stale when the server hangs, and say what to do when it has restarted', async () => {
    const { server, engine } = await bootDashboard(database);
    const page = await open(server.url);
    await see(page, 'No jobs yet');
    const { open: resume, opened } = latch();
    await page.route('**/api/*', (route) => opened.then(() => route.continue()));
    // A request gives up only after 30 seconds, and then the page has other words.
    await see(page, 'The server is slow to answer');
    await page.getByRole('button', { name: 'Stale' }).waitFor();
    resume();
    await page.getByRole('button', { name: 'Live' }).waitFor();

    await server.close();
    onTestFinished((await serveDashboard(engine, { port: Number(new URL(server.url).port) })).close);
    const advice = 'Open the address that "queuety dashboard" printed';
    await see(page, advice);
    expect(await page.getByRole('main').textContent()).not.toContain('Reload');
    expect(await (await page.reload()).text()).toMatch(/^The token is missing or wrong\. Open/);
  });
});
