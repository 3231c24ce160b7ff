import { WithoutOverlapping } from 'queuety';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { onEveryEngine, onSqlite } from '../support/engines.js';
import { bootFlow, buriedWith, countIn, fail, waitingFor } from './support.js';

onEveryEngine('a job that restarts', (database) => {
  it('forgets its steps, waits out the delay, and keeps its id and its unused events', async () => {
    const { queuety, log, settles, advance } = await bootFlow(database, async (context, note, round) => {
      const { data } = await context.waitFor('tick');
      await context.step('count', () => note(`${round} ${data}`));
      return round === 3 ? 'done' : context.restart(round + 1, { delay: round === 1 ? '1h' : undefined });
    });
    const id = await queuety.dispatch('flow', 1);
    for (const data of 'abc') await queuety.send(id, 'tick', data);
    await settles(id, { ...waitingFor('time'), payload: 2 });
    expect(await queuety.steps(id)).toEqual([]);
    advance('1h');
    await settles(id, { status: 'completed', result: 'done', payload: 3, attempts: 1 });
    expect(log).toEqual(['1 a', '2 b', '3 c']);
    expect(await countIn(database, 'steps')).toBe(2);
  });

  it('keeps its unique, order and overlap keys', async () => {
    const middleware = () => [new WithoutOverlapping({ key: 'account' })];
    const body = (context, _note, payload) => payload === 'loop' && context.restart('end', { delay: '1h' });
    const { queuety, settles, advance } = await bootFlow(database, body, { extras: { middleware } });
    const id = await queuety.dispatch('flow', 'loop').unique('one').orderedBy('line');
    await queuety.flush();
    expect(await queuety.dispatch('flow').unique('one')).toBe(id);
    const [ordered, overlapping] = [
      await queuety.dispatch('flow').orderedBy('line'),
      await queuety.dispatch('flow'),
    ];
    await settles(ordered, { waitingFor: 'order' });
    await settles(overlapping, { waitingFor: 'concurrency' });
    advance('1h');
    await queuety.flush();
    expect(await queuety.count({ status: 'completed' })).toBe(3);
  });

  it('can change between large and small payloads, and counts its attempts anew', async () => {
    const sizes = [100_000, 200_000, 5];
    const { queuety, log, settles } = await bootFlow(database, (context, note, { round, text }) => {
      if (context.attempt < 3) return fail();
      note(text.length);
      return round < 3 && context.restart({ round: round + 1, text: 'x'.repeat(sizes[round]) });
    });
    await settles(await queuety.dispatch('flow', { round: 0, text: '' }), { status: 'completed' });
    expect(log).toEqual([0, ...sizes]);
    expect(await countIn(database, 'payloads')).toBe(0);
  });
});

onSqlite('restart()', (database) => {
  it.each([
    ['with a payload that the schema refuses', (context) => context.restart({ n: 'x' }), 'for restart()'],
    ['inside a step', (context) => context.step('b', () => context.restart({ n: 2 })), 'is inside step "b"'],
    [
      'before another call',
      (context) => (context.restart({ n: 2 }), context.step('b', () => 1)),
      'comes after restart()',
    ],
    ['with a bad delay', (context) => context.restart({ n: 2 }, { delay: 'soon' }), 'restart.delay'],
  ])('%s buries the job, which keeps its payload and undoes its steps', async (_how, misuse, reason) => {
    const body = async (context, note) => {
      await context.step('a', () => 1, { undo: () => note('undone') });
      return misuse(context);
    };
    const { queuety, log, settles } = await bootFlow(database, body, {
      config: { schema: z.object({ n: z.number() }) },
    });
    await settles(await queuety.dispatch('flow', { n: 1 }), { ...buriedWith(reason), payload: { n: 1 } });
    expect(log).toEqual(['undone']);
  });

  it('has no effect if the handler then throws', async () => {
    const { queuety, settles } = await bootFlow(database, (context) => context.restart(2).then(() => fail()));
    await settles(await queuety.dispatch('flow', 1), { status: 'buried', payload: 1 });
  });

  it('leaves the steps of earlier rounds as they are when the job is cancelled', async () => {
    const { queuety, log, settles } = await bootFlow(database, async (context, note, round) => {
      await context.step('bill', () => round, { undo: note });
      return round === 1 ? context.restart(2) : context.waitFor('go');
    });
    const id = await queuety.dispatch('flow', 1);
    await queuety.flush();
    await queuety.cancel(id);
    await settles(id, { undo: 'done' });
    expect(log).toEqual([2]);
  });
});
