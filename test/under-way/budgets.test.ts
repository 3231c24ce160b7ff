import { expect, it } from 'vitest';
import { recorder } from '../limits/support.js';
import { bootFlow, buriedWith } from '../steps/support.js';
import { boot, handler, range } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';

const overspent = { status: 'buried', lastError: { name: 'BudgetExceededException' } };

onEveryEngine('maxCostUnits', (database) => {
  it('stays spent when the limits are recounted during a pause of the workflow', async () => {
    const { ran, provider } = recorder('model', { costUnits: 10 });
    const { queuety, advance, settles } = await bootFlow(
      database,
      async (context) => {
        for (const round of range(4)) {
          await context.child(`ask ${round}`, { handler: 'model', payload: round });
          await context.sleep(`pause ${round}`, 11);
        }
      },
      { providers: [provider] },
    );
    const id = await queuety.dispatch('flow').maxCostUnits(25);
    for (let round = 0; round < 4; round++) {
      await queuety.flush();
      advance(11);
      await queuety.recover();
    }
    await settles(id, buriedWith('overspend'));
    expect(ran).toEqual([0, 1]);
  });

  it('stops a handler that calls itself as a child', async () => {
    const { queuety, settles, log } = await bootFlow(database, async (context, note, depth) => {
      await context.step('think', () => note(depth));
      if (depth < 30) await context.child('deeper', { handler: 'flow', payload: depth + 1 });
    });
    await settles(await queuety.dispatch('flow', 1).maxCostUnits(10), { status: 'buried' });
    expect(log).toEqual(range(10, 1));
  });

  it.for(['sleeps', 'is released'])(
    'stops a loop that %s after each step, before the step that does not fit',
    async (how) => {
      const { queuety, advance, settles, log } = await bootFlow(database, async (context, note) => {
        const stepsBefore = log.length;
        for (const round of range(10)) {
          await context.step(`work ${round}`, () => note(round));
          if (how === 'sleeps') await context.sleep(`pause ${round}`, 1);
          else if (log.length > stepsBefore) return context.release(1);
        }
      });
      const id = await queuety.dispatch('flow').costUnits(2).maxCostUnits(7);
      for (let round = 0; round < 5; round++) {
        await queuety.flush();
        advance(1);
      }
      await settles(id, overspent);
      expect(log).toEqual([0, 1, 2]);
    },
  );

  it('lets a parent replay for free, also when its children have spent all the rest', async () => {
    const { queuety, advance, settles } = await bootFlow(
      database,
      (context) =>
        Promise.all(
          range(3).map((at) => context.child(`part ${at}`, { handler: 'part', payload: at, delay: at })),
        ),
      { providers: [handler('part', (at) => at, { costUnits: 8 })] },
    );
    const id = await queuety.dispatch('flow').maxCostUnits(25);
    for (let round = 0; round < 3; round++) {
      await queuety.flush();
      advance(1);
    }
    await settles(id, { status: 'completed', result: [0, 1, 2] });
  });

  it('spends nothing on a resumed run that is released before it has finished a call', async () => {
    const { queuety, advance, settles, log } = await bootFlow(database, async (context, note) => {
      await context.sleep('pause', 1);
      await context.step('call', () => (note('try'), log.length < 4 && context.release(1)));
    });
    const id = await queuety.dispatch('flow').maxCostUnits(3);
    for (let round = 0; round < 4; round++) {
      await queuety.flush();
      advance(1);
    }
    await settles(id, { status: 'completed' });
    expect(log).toHaveLength(4);
  });

  it('buries the link of a chain that would overspend, also where jobs take turns', async () => {
    const caught: number[] = [];
    class Watcher {
      handle(job) {
        caught.push(job.id);
      }
    }
    const { queuety } = await boot(database, {
      providers: [
        Watcher,
        handler('link', () => {}, { costUnits: 10 }),
        handler('fair', () => {}, { fairBy: (key) => key }),
      ],
    });
    await queuety.batch(range(60).map((at) => ({ handler: 'fair', payload: at % 3 })));
    await queuety
      .chain(range(3).map(() => ({ handler: 'link' })))
      .maxCostUnits(25)
      .catch(Watcher)
      .dispatch();
    await queuety.flush({ concurrency: 1 });

    const [last] = (await queuety.list({ handler: 'link' })).items;
    expect(last).toMatchObject(overspent);
    expect(caught).toEqual([last.id]);
  });
});
