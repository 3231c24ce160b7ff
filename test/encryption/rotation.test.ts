import { setTimeout as sleep } from 'node:timers/promises';
import { lastValueFrom, toArray } from 'rxjs';
import { expect, it } from 'vitest';
import { bootFlow, fail } from '../steps/support.js';
import { eventually, handler, range } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';
import { everything, keyed, NEW, OLD } from './support.js';

onEveryEngine('the keys of a queue', (database) => {
  const providers = [
    handler('part', () => 'x'.repeat(300_000)),
    handler('echo', (payload) => payload),
    handler('fails', () => fail('Declined.'), { maxAttempts: 1 }),
  ];
  const bootWith = (...keys: string[]) =>
    bootFlow(database, everything, { providers, ...(keys.length > 0 && keyed(...keys)) });

  it.each([
    ['are given to a queue that has jobs in clear', []],
    ['are rotated, and the old one is retired', [OLD]],
  ])('%s, and every job goes on', async (_how, before) => {
    const first = await bootWith(...before);
    const payload = { text: 'x'.repeat(60_000) };
    const id = await first.queuety
      .dispatch('flow', payload)
      .unique('once')
      .orderedBy('line')
      .withTags('t')
      .withMetadata('m');
    const behind = await first.queuety.dispatch('echo', 'behind').orderedBy('line');
    const kept = await first.queuety.dispatch('echo', 'kept').unique('kept', { for: '1d' });
    const buried = await first.queuety.dispatch('fails');
    const batchId = await first.queuety
      .createBatch([{ handler: 'echo', delay: '1h' }])
      .onFinish('echo', { n: 1 })
      .dispatch();
    await first.queuety.schedule('tick', {
      handler: 'echo',
      every: '1h',
      payload: 'tick',
      tags: ['qk1:ticks'],
    });
    await first.queuety.send(id, 'extra', 'early', { id: 'e' });
    await first.queuety.flush();
    await first.close();

    const second = await bootWith(NEW, OLD);
    expect(await second.queuety.rekey()).toMatchObject({ unreadable: 0, isDone: true });
    expect(await second.queuety.rekey()).toEqual({ rewritten: 0, unreadable: 0, isDone: true });
    await second.close();

    const { queuety, settles, advance, logs } = await bootWith(NEW);
    expect(await queuety.dispatch('flow').unique('once')).toBe(id);
    expect(await queuety.dispatch('echo').unique('kept')).toBe(kept);
    expect((await queuety.list({ tag: 't', handler: 'flow' })).items).toMatchObject([
      { id, progress: 50, logs: [{ text: 'a line' }] },
    ]);
    expect(await queuety.find(buried)).toMatchObject({ lastError: { message: 'Declined.' } });
    const last = await queuety.dispatch('echo', 'last').orderedBy('line');
    await settles(last, { waitingFor: 'order' });

    await queuety.send(id, 'extra', 'repeat', { id: 'e' });
    await queuety.send(id, 'go', 'late');
    advance('1h');
    await settles(id, { result: [60_000, 300_000, 'charged', 'late', 'early', 'm'] });
    expect(await lastValueFrom(queuety.stream(id).pipe(toArray()))).toMatchObject([{ data: 'chunk' }]);
    expect((await queuety.steps(id))[1].error).toMatchObject({ message: 'No.' });
    expect([await queuety.result(behind), await queuety.result(last)]).toEqual(['behind', 'last']);
    expect((await queuety.list({ tag: 'qk1:ticks' })).items).toMatchObject([{ result: 'tick' }]);
    expect((await queuety.list({ search: '"n": 1' })).items).toMatchObject([{ result: { n: 1, batchId } }]);
    expect(logs.filter((line) => !line.startsWith('log'))).toEqual([]);
  });

  it('may be retired too soon: the jobs of a late process wait with a warning, until the next rekey', async () => {
    const late = await bootWith(OLD, NEW);
    const rotating = await bootWith(NEW, OLD);
    expect(await rotating.queuety.rekey()).toMatchObject({ isDone: true });
    const { settles, advance, logs } = await bootWith(NEW);
    const id = await late.queuety.dispatch('echo', 'late');
    await settles(id, { status: 'pending', attempts: 0 });
    expect(logs).toContainEqual(expect.stringContaining('lacks an encryption key'));
    await rotating.queuety.rekey();
    advance('1m');
    await settles(id, { result: 'late' });
  });

  it('are rotated and retired under load, and each job runs once', async () => {
    const ran: number[] = [];
    const body = async ({ step, sleep: nap }, _note, n) => {
      await step('count', () => ran.push(n) && n);
      await nap('nap', '20ms');
      return step('double', () => 2 * n);
    };
    const bootWorker = (...keys: string[]) => bootFlow(database, body, { worker: true, ...keyed(...keys) });
    let app = await bootWorker(OLD);
    const ids: number[] = [];
    let isLoading = true;
    let dispatching: Promise<unknown> = Promise.resolve();
    const load = (async () => {
      for (; isLoading; await sleep(15))
        await (dispatching = app.queuety
          .dispatch('flow', ids.length)
          .orderedBy(ids.length % 5)
          .then((id) => ids.push(id)));
    })();
    async function deploy(...keys: string[]) {
      const [before, count] = [app, ids.length];
      await eventually(() => expect(ids.length).toBeGreaterThan(count + 10));
      app = await bootWorker(...keys);
      await dispatching;
      await before.close();
    }

    await deploy(OLD, NEW);
    await deploy(NEW, OLD);
    expect(await app.queuety.rekey()).toMatchObject({ isDone: true, unreadable: 0 });
    await deploy(NEW);
    isLoading = false;
    await load;
    const results = await Promise.all(ids.map((id) => app.queuety.result(id, { timeout: '1m' })));
    expect(results).toEqual(range(ids.length).map((n) => 2 * n));
    expect(ran.toSorted((a, b) => a - b)).toEqual(range(ids.length));
  });
});
