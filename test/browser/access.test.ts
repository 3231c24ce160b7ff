import { Module, UnauthorizedException } from '@nestjs/common';
import { expect, it } from 'vitest';
import { bootMarked, EVERYTHING, MARKER } from '../dashboard/roles.js';
import { mount, requestOf } from '../dashboard/support.js';
import { onEveryServer } from '../support/engines.js';
import { useBrowser } from './browser.js';
import { follow, press, rowOf, see, told } from './support.js';

const open = useBrowser();

/** An app whose guard looks the session's cookie up in a provider. `signIn` opens a page with a new session. */
async function bootWithSessions(database) {
  const sessions = new Map<string, { name: string; can: string[] }>();
  class SessionGuard {
    constructor(private readonly known: typeof sessions) {}

    canActivate(context) {
      const request = requestOf(context);
      request.user = this.known.get(/session=(\w+)/.exec(request.headers.cookie ?? '')?.[1]);
      if (!request.user) throw new UnauthorizedException();
      return true;
    }
  }
  Reflect.defineMetadata('design:paramtypes', [Map], SessionGuard);
  class SessionModule {}
  Module({ providers: [{ provide: Map, useValue: sessions }], exports: [Map] })(SessionModule);

  const marked = await bootMarked(database);
  const { origin } = await mount(
    database.engine === 'postgres' ? 'Fastify' : 'Express',
    { guards: [SessionGuard], imports: [SessionModule], authorize: ({ user }) => user },
    { database: database.url },
  );
  function signIn(name: string, can: string[], route: string) {
    sessions.set(name, { name, can });
    return open(`${origin}/queuety#/${route}`, { extraHTTPHeaders: { cookie: `session=${name}` } });
  }
  return { ...marked, sessions, signIn, at: (route: string) => `${origin}/queuety#/${route}` };
}

onEveryServer('the dashboard in an app with sessions', (database) => {
  it('shows a viewer no user data and only their own actions, and records their retry', async () => {
    const { signIn, at, buried, done } = await bootWithSessions(database);
    const page = await signIn('sam', ['view', 'retry'], 'overview');
    const forbidden = page.getByRole('button', { name: /^(Cancel|Delete|Pause|Change|Run now|Send|Copy)/ });
    for (const [route, text] of [
      ['overview', 'default'],
      ['jobs', `#${done}`],
      [`job?id=${done}`, 'You may not see the data of jobs.'],
      ['limits', 'rate metered'],
      ['schedules', 'nightly'],
      ['batches', 'failing'],
      [`job?id=${buried}`, 'You may not see the text of errors.'],
      ['buried', `#${buried}`],
    ]) {
      await page.goto(at(route));
      await page.getByRole('main').getByText(text).filter({ visible: true }).first().waitFor();
      expect(await page.content(), route).not.toContain(MARKER);
      expect(await forbidden.count(), route).toBe(0);
      expect(await page.getByRole('alert').filter({ hasNotText: 'slow to answer' }).count(), route).toBe(0);
    }
    expect(await page.getByLabel('Payload or error').count()).toBe(0);
    expect(await page.getByRole('link', { name: 'Keys' }).count()).toBe(0);

    await press(page, `Retry job ${buried}`);
    await told(page, 'gets one more run');
    await follow(page, 'Audit');
    await rowOf(page, 'sam').getByText('Done').waitFor();
    expect(await rowOf(page, 'sam').textContent()).toContain(`Retry job ${buried}`);
  });

  it('gives a viewer without payloads working links from Buried to Jobs, and from a job to Limits', async () => {
    const { signIn, queuety, buried, at } = await bootWithSessions(database);
    const [held] = (await queuety.list({ handler: 'metered', status: 'pending' })).items;
    const page = await signIn('sam', ['view'], 'buried');
    await see(page, `#${buried}`);
    await follow(page.getByRole('main'), 'Pending');
    expect(page.url()).toBe(at('jobs?status=pending'));
    await follow(page, `metered #${held.id}`);
    await follow(page, 'the limit');
    expect(page.url()).toBe(at('limits'));
    await see(page, 'rate metered');
  });

  it('keeps an e-mail address on one line of the audit, and shows no empty column of Keys, on a phone', async () => {
    const { signIn, sessions, queuety, buried, at } = await bootWithSessions(database);
    await queuety.dispatch('waiting').fairBy('acme');
    await queuety.pause('default');
    await queuety.flush();
    const page = await signIn('ada', EVERYTHING, `job?id=${buried}`);
    sessions.get('ada').name = 'ada.on.call@example.com';
    await page.setViewportSize({ width: 390, height: 800 });
    await press(page, `Retry job ${buried}`);
    await told(page, 'gets one more run');
    await page.goto(at('audit'));
    const linesOf = (name) => {
      const range = document.createRange();
      range.selectNodeContents(name);
      return range.getClientRects().length;
    };
    expect(await page.locator('.who').evaluate(linesOf)).toBe(1);
    await page.goto(at('keys'));
    await rowOf(page, 'acme').waitFor();
    expect(await rowOf(page, 'acme').locator('[data-label="Its holder"]').isVisible()).toBe(false);
  });

  it('does nothing once the session has expired, and goes on with the role of the next one', async () => {
    const { signIn, sessions, queuety, buried } = await bootWithSessions(database);
    const page = await signIn('ada', EVERYTHING, `job?id=${buried}`);
    await see(page, MARKER);
    await press(page, `Delete job ${buried}`);
    sessions.clear();
    await press(page, 'Delete the job');
    await told(page, 'Reload to sign in again');
    await see(page, 'This shows what was last seen.');
    expect(await queuety.find(buried)).toMatchObject({ status: 'buried' });
    expect((await queuety.audit()).items).toEqual([]);

    sessions.set('ada', { name: 'ada', can: ['view'] });
    await see(page, 'You may not see the data of jobs.');
    expect(await page.getByRole('button', { name: /^(Retry|Delete)/ }).count()).toBe(0);
    expect(await page.content()).not.toContain(MARKER);

    sessions.set('ada', { name: 'ada', can: [] });
    await page.reload();
    await see(page, 'You do not have the permission “view”.');
  });
});
