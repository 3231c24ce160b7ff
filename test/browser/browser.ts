import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];

function findChromium(): string {
  const folders = process.env.PATH!.split(delimiter);
  const found = NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  if (!found) throw new Error(`The browser tests need one of ${NAMES.join(', ')} on the PATH.`);
  return found;
}

/** The messages that each page has shown and that no test has read yet, oldest first. */
export const unreadMessages = new WeakMap<Page, string[]>();

/** A message shows for a few seconds only, which a test on a busy machine can miss, so the page reports each message. */
async function recordMessages(page: Page) {
  const messages: string[] = [];
  unreadMessages.set(page, messages);
  await page.exposeFunction('recordMessage', (message: string) => void messages.push(message));
  await page.addInitScript(`
    new MutationObserver((changes) => {
      for (const node of changes.flatMap(({ addedNodes }) => [...addedNodes]))
        if (node.matches?.('.toast')) recordMessage(node.firstChild.textContent);
    }).observe(document, { subtree: true, childList: true })`);
}

/** Gives a function that opens a page. A test fails if its page throws, breaks its CSP or calls another origin. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: findChromium(),
      args: ['--disable-gpu', '--disable-quic'],
    });
  });
  afterAll(() => browser?.close());

  return async (url: string, options?: BrowserContextOptions) => {
    const page = await browser.newPage(options);
    const faults: string[] = [];
    // The server may keep the answer to a slow read for two minutes.
    page.setDefaultTimeout(150_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
    page.on(
      'request',
      (sent) => new URL(sent.url()).origin !== new URL(url).origin && faults.push(sent.url()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await recordMessages(page);
    await page.goto(url);
    return page;
  };
}
