import { expect, it } from 'vitest';
import { handler, range } from '../support/app.js';
import { onEveryEngine, onSqlite } from '../support/engines.js';
import { AS_THE_PAGE, bootDashboard, fail, jobsOf, mount } from './support.js';

onEveryEngine("a workflow's page", (database) => {
  it('has results, caught errors, event data, children, timeouts and the end of the stream', async () => {
    const flow = handler('flow', async (_payload, context) => {
      await context.step('load', () => ({ total: 12n }));
      await context.step('large', () => 'x'.repeat(200_000));
      await context.step('risk', () => fail('Declined')).catch(() => {});
      await context.waitFor('approval');
      await context.step('talk', async () => {
        for (const n of range(150)) await context.emit(n);
      });
      await Promise.all([
        context.children(
          'parts',
          jobsOf('part', 3, (n) => ({ delay: n ? 0 : '1h' })),
        ),
        context.waitFor('payment', { timeout: '1d' }),
      ]);
    });
    const { queuety, view, act } = await bootDashboard(database, { providers: [flow, handler('part')] });
    const id = await queuety.dispatch('flow');
    await act('send', { id, event: 'approval', data: '{ "by": "Zoë" }' });
    await queuety.flush();

    const { steps, stream } = await view('job', { id });
    expect(steps).toMatchObject([
      { result: { preview: '{ "total": 12n }' } },
      { result: null, isResultLeftOut: true },
      { error: { message: 'Declined' } },
      { result: { text: expect.stringContaining('Zoë') } },
      { result: null, isResultLeftOut: false },
      { children: { total: 3, completed: 2, pending: 1 } },
      { status: 'waiting', dueAt: expect.any(String) },
    ]);
    expect((await view('jobs', { jobGroup: steps[5].children.id })).jobs).toHaveLength(3);
    expect([stream.total, stream.chunks.length, stream.chunks[0]]).toMatchObject([
      150,
      100,
      { seq: 51, preview: '50' },
    ]);
  });
});

onSqlite('an edited copy', (database) => {
  it('keeps every value that was not edited, and says where the text is wrong', async () => {
    const { queuety, view, act } = await bootDashboard(database);
    const payload = {
      to: 'typo',
      at: new Date(5),
      big: 12n,
      file: Buffer.alloc(100, 7),
      list: range(300),
      none: [undefined],
      map: new Map([[1, new Set(['a\n"'.repeat(3000)])]]),
    };
    const id = await queuety.dispatch('mail', payload);
    const { text } = await view('payload', { id });
    const { data: copy } = await act('copy', { id, data: text.replace('typo', 'ada') });
    expect((await queuety.find(copy)).payload).toStrictEqual({ ...payload, to: 'ada' });
    expect(await act('copy', { id, data: '{\n  to: 1 }' })).toMatchObject({
      status: 400,
      message: 'The data is not valid JSON (line 2, column 3).',
    });
  });

  it.each(['Express', 'Fastify'])('can be larger than a header or a JSON body, on %s', async (platform) => {
    const { origin, queuety } = await mount(platform, { guards: [{ canActivate: () => true }] });
    const [id, payload] = [await queuety.dispatch('mail'), 'é'.repeat(100_000)];
    const response = await fetch(`${origin}/queuety/api/copy?id=${id}`, {
      method: 'POST',
      headers: AS_THE_PAGE,
      body: JSON.stringify(payload),
    });
    expect((await queuety.find((await response.json()).data)).payload).toBe(payload);
  });
});
