import { expect, it } from 'vitest';
import { eventually, latch } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';
import { bootFlow, checkout, countIn, fail, undoable, undosOf } from './support.js';

onEveryEngine('a job that owes an undo', (database) => {
  /** Its refund fails while `provider.isDown`, and the job `next` waits behind it. */
  async function withFailingRefund() {
    const provider = { isDown: true };
    const body = async (context, note, payload) => {
      if (payload === 'next') return;
      await undoable(context, note, 'reserve');
      const undo = () => (note(`refund ${context.attempt}`), provider.isDown && fail('Provider down.'));
      await undoable(context, note, 'charge', undefined, { undo });
      await undoable(context, note, 'label');
      await context.waitFor('go');
    };
    const app = await bootFlow(database, body, { config: { backoff: ['1m'], maxAttempts: 2 } });
    const id = await app.queuety.dispatch('flow').orderedBy('account');
    const next = await app.queuety.dispatch('flow', 'next').orderedBy('account');
    await app.queuety.flush();
    await app.queuety.cancel(id);
    app.log.length = 0;
    return { ...app, provider, id, next };
  }

  it("is retried by the job's backoff and attempts, keeps its order key, and goes on after retry()", async () => {
    const { queuety, log, settles, advance, provider, id, next, logs } = await withFailingRefund();
    expect(await queuety.queues()).toMatchObject([{ ready: 1 }]);
    await settles(id, { undo: 'pending' });
    await settles(next, { waitingFor: 'order' });
    expect(await queuety.queues()).toMatchObject([{ ready: 0 }]);
    await expect(queuety.retry(id)).rejects.toThrow('is being undone');
    expect(log).toEqual(['undo label', 'refund 1']);

    advance('1m');
    await settles(id, { status: 'cancelled', undo: 'failed' });
    advance('1d');
    await settles(next, { waitingFor: 'order' });
    expect(await undosOf(queuety, id)).toEqual(['reserve pending', 'charge failed', 'label done', 'go null']);
    expect((await queuety.steps(id))[1]).toMatchObject({
      result: 'charge',
      error: { message: 'Provider down.' },
    });
    expect((await queuety.list({ undo: 'failed' })).items).toMatchObject([{ id }]);
    expect([await queuety.count({ undo: 'failed' }), await queuety.count({ undo: 'pending' })]).toEqual([
      1, 0,
    ]);
    expect(logs.join('\n')).toMatch(/error: Job \d+ .* could not be undone.*Provider down/);

    provider.isDown = false;
    await queuety.retry(id);
    await settles(next, { status: 'completed' });
    expect(await queuety.find(id)).toMatchObject({ status: 'cancelled', undo: 'done' });
    expect(log).toEqual(['undo label', 'refund 1', 'refund 2', 'refund 1', 'undo reserve']);
    expect((await queuety.steps(id))[1].error).toBeNull();
  });

  it('is neither purged nor deleted, until force gives the undo up', async () => {
    const { queuety, settles, advance, id, next } = await withFailingRefund();
    await expect(queuety.delete(id)).rejects.toThrow('is being undone');
    await queuety.flush();
    advance('400d');
    await settles(id, { undo: 'failed' });
    await expect(queuety.delete(id)).rejects.toThrow('has an undo that failed');
    expect([await queuety.purge(), await queuety.purge({ status: 'cancelled' })]).toEqual([0, 0]);
    await queuety.delete(id, { force: true });
    await settles(next, { status: 'completed' });
    expect([await countIn(database, 'hooks'), await countIn(database, 'steps')]).toEqual([0, 0]);
  });

  it("is undone while another job has the worker's only slot", async () => {
    const gate = latch();
    const { queuety, log } = await bootFlow(database, (context, note, payload) =>
      payload === 'slow' ? (note('slow'), gate.opened) : checkout(context, note),
    );
    const id = await queuety.dispatch('flow');
    await queuety.flush();
    const slow = await queuety.dispatch('flow', 'slow');
    queuety.work({ concurrency: 1 });
    await eventually(() => expect(log).toContain('slow'));

    await queuety.cancel(id);
    await eventually(async () => expect(await queuety.find(id)).toMatchObject({ undo: 'done' }));
    expect(log).toEqual(['reserve', 'charge', 'slow', 'undo charge', 'undo reserve']);
    expect(await queuety.find(slow)).toMatchObject({ status: 'processing' });
    gate.open();
  });

  it('waits for its running step, although a run from before a burial and a retry stops first', async () => {
    const [oldRun, charge] = [latch(), latch()];
    const old = await bootFlow(database, (_context, note) => (note('old run'), oldRun.opened));
    const { queuety, log } = await bootFlow(database, (context, note) =>
      undoable(context, note, 'charge', () => charge.opened.then(() => 'charge')),
    );
    const id = await queuety.dispatch('flow');
    const oldWork = old.queuety.flush({ concurrency: 1 });
    await eventually(() => expect(old.log).toEqual(['old run']));
    await queuety.bury(id);
    await queuety.retry(id);
    const newWork = queuety.flush({ concurrency: 1 });
    await eventually(() => expect(log).toEqual(['charge']));
    await queuety.cancel(id);

    oldRun.open();
    await oldWork;
    const undosAskedFor = await countIn(database, 'hooks');
    charge.open();
    await newWork;
    await queuety.flush();

    expect([undosAskedFor, log]).toEqual([0, ['charge', 'undo charge']]);
    expect(await queuety.find(id)).toMatchObject({ status: 'cancelled', undo: 'done' });
  });

  it('cannot be deleted while it is suspended with steps to undo', async () => {
    const { queuety } = await bootFlow(database, checkout);
    const id = await queuety.dispatch('flow');
    await queuety.flush();
    await expect(queuety.delete(id)).rejects.toThrow('has steps to undo. Cancel it');
    expect(await queuety.purge({ status: 'pending' })).toBe(0);
  });
});
