import type { Locator, Page } from 'playwright-core';
import { expect } from 'vitest';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { mount, requestOf } from '../dashboard/support.js';
import { boot, eventually, latch } from '../support/app.js';
import { unreadMessages } from './browser.js';

export const see = (page: Page, text: string | RegExp) =>
  page.getByRole('main').getByText(text).first().waitFor();
export const follow = (within: Page | Locator, name: string) =>
  within
    .getByRole('link', { name, exact: /^\d+$/.test(name) })
    .first()
    .click();
export const rowOf = (page: Page, text: string) => page.locator('tbody tr').filter({ hasText: text }).first();

/** Waits until the page has shown a message that holds `text`. A failure lists the messages that it showed instead. */
export async function told(page: Page, text: string | RegExp) {
  const messages = unreadMessages.get(page)!;
  await eventually(() => expect(messages.join('\n'), JSON.stringify(messages)).toMatch(text));
  messages.length = 0;
}

/** Waits for the outcome of an action on many jobs. After five seconds, the server gives only its count so far. */
export const toldOfMany = (page: Page, done: string, count: number) =>
  told(page, new RegExp(`${done} (${count} jobs?\\.|\\d+ jobs? so far)`));

/** Holds back the page's requests to `url` until the returned function is called. */
export async function holdRequests(page: Page, url: RegExp) {
  const { open, opened } = latch();
  await page.route(url, (route) => opened.then(() => route.continue()));
  return open;
}

/** Stops the page's timers and frames. From then on, only `page.clock` moves them. */
export async function stopClock(page: Page) {
  await page.clock.install();
  // The clock cannot be paused in its past, and it runs on while this call is on its way.
  await page.clock.pauseAt(Date.now() + 600_000);
}

/** Moves the pointer first, since a click counts only on a button that was there when it was aimed at. */
export async function press(page: Page, name: string, method: 'click' | 'dblclick' = 'click') {
  const button = page.getByRole('button', { name }).first();
  await button.waitFor();
  await page.mouse.move(1, 1);
  await button[method]();
}

/** An app, and another on its database that serves the dashboard behind a guard. `advance` moves both clocks. */
export async function bootGuarded(database, options = {}) {
  const guard = { canActivate: (context) => requestOf(context).query.key === 'secret' };
  const { origin, app } = await mount('Express', { guards: [guard] }, { database: database.url });
  const booted = await boot(database, options);
  function advance(seconds: number) {
    booted.advance(seconds);
    app.get(ENGINE).clock.advance(seconds * 1000);
  }
  return { ...booted, advance, at: (route: string) => `${origin}/queuety?key=secret#/${route}` };
}
