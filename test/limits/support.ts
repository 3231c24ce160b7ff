import { expect } from 'vitest';
import { eventually, handler, latch } from '../support/app.js';

export { range } from '../support/app.js';

export const jobsOf = (name: string, payloads: unknown[], extras = {}) =>
  payloads.map((payload) => ({ handler: name, payload, ...extras }));

/** A handler that notes its payloads, and throws for one that has `fails`. */
export function recorder(name: string, config = {}, extras = {}) {
  const ran: any[] = [];
  const handle = (payload) => {
    ran.push(payload);
    if (payload?.fails) throw new Error('It failed.');
  };
  return { ran, provider: handler(name, handle, config, extras) };
}

/** A handler whose runs last until the test ends them, or their signal aborts. */
export function holder(name: string, config = {}, extras = {}) {
  const started: any[] = [];
  const endings = new Map<unknown, (action?: unknown) => void>();
  const handle = async (payload, context) => {
    const { open, opened } = latch();
    endings.set(payload, open);
    context.signal.addEventListener('abort', () => open());
    started.push(payload);
    ((await opened) as Function | undefined)?.(context);
  };
  return {
    started,
    provider: handler(name, handle, config, extras),
    end: (payload, action?: (context) => void) => endings.get(payload)!(action),
    hasStarted: (...payloads) => eventually(() => expect(started).toEqual(payloads)),
  };
}

/** A worker that does not wait for held runs when the test closes it. */
export const WORKER = { shutdownTimeout: 0 };

export function waitsFor(queuety, id: number, reason: string) {
  return eventually(async () =>
    expect(await queuety.find(id)).toMatchObject({ status: 'pending', attempts: 0, waitingFor: reason }),
  );
}

export async function expectNoLimitRows(database) {
  expect(await database.query('SELECT * FROM queuety_wait_lists')).toEqual([]);
  expect(await database.query('SELECT * FROM queuety_limits')).toEqual([]);
}
