import { JobBuried, ThrottlesExceptions, UnrecoverableException, WithoutOverlapping } from 'queuety';
import { expect, onTestFinished } from 'vitest';
import { boot, eventually, handler, latch, range } from '../support/app.js';
import type { TestDatabase } from '../support/engines.js';
import { MARKER } from './dump.js';

// One program that gives the marker to every place that takes users' data. The marker is also the tenant's tag.

const tags = [MARKER];
const LARGE = `${MARKER} `.repeat(5000);
const marked = (place: string) => `${place}-${MARKER}`;
const fail = (place: string) => Promise.reject(new UnrecoverableException(marked(place)));

function handlersOf(state) {
  const running = latch();
  onTestFinished(() => running.open());
  return [
    handler('echo', (payload) => payload, { on: 'signed_up' }),
    handler('alert', (payload) => payload, { on: JobBuried }),
    handler('from_sql', (payload) => payload, { tags: (payload) => [payload.tenant] }),
    handler('failing', () => fail('error')),
    handler('retried', () => Promise.reject(new Error(marked('attempt'))), { backoff: ['1h'] }),
    handler('unstorable', () => ({ [marked('dropped')]: () => {} })),
    handler('bulky', undefined, { bulk: { size: 5, wait: '1h', by: (key) => key } }, { handleBulk() {} }),
    handler('keyed', undefined, { rateLimit: { max: 1, window: '1h', key: (key) => key } }),
    handler(
      'running',
      async (_payload, context) => {
        await context.progress(marked('progress'));
        context.signal.addEventListener('abort', running.open);
        await running.opened;
        // All of this comes after the job was deleted.
        context.log(marked('late log'));
        context.emit(marked('late chunk'));
        await context.progress(marked('late progress'));
        return context.step('late', () => marked('late step'));
      },
      {},
      {
        middleware: () => [
          new WithoutOverlapping({ key: marked('overlap') }),
          new ThrottlesExceptions({ max: 5, window: '1h', key: marked('failures') }),
        ],
      },
    ),
    handler('workflow', async (_payload, context) => {
      context.log(marked('log'));
      context.emit(marked('chunk'));
      await context.step('result', () => marked('step'));
      await context.step('error', () => fail('step error')).catch(() => {});
      await context.waitFor('taken');
      await context.child('small', { handler: 'echo', payload: marked('child') });
      await context.child('failed', { handler: 'failing' }).catch(() => {});
      await context.waitFor('never');
    }),
    // This one has no tag, and stores what its tagged children give it.
    handler('fan_out', async (_payload, context) => {
      await context.child('small', { handler: 'echo', payload: marked('child'), tags });
      const large = range(8).map(() => ({ handler: 'echo', payload: LARGE.repeat(7), tags }));
      await context.children('large', large);
      await context.child('failed', { handler: 'failing', payload: marked('child'), tags }).catch(() => {});
    }),
    handler('undone', async (_payload, context) => {
      await context.step('charge', () => marked('charge'), {
        undo: () => (state.doesUndoFail ? fail('undo') : undefined),
      });
      await fail('error');
    }),
  ];
}

/** Resolves when the jobs have come to rest in every status. The app's worker is still running then. */
export async function runProgram(database: TestDatabase, options = {}) {
  const state = { doesUndoFail: true };
  const app = await boot(database, { ...options, providers: handlersOf(state) });
  const { queuety } = app;
  const dispatch = (name: string, payload: unknown = marked('payload')) =>
    queuety
      .dispatch(name, payload)
      .withTags(MARKER)
      .withMetadata(marked('metadata'))
      .withHeaders({ note: marked('headers') });
  const item = (name: string) => ({ handler: name, payload: marked('item') });

  const bystander = await queuety.dispatch('echo', 'of another tenant').withTags('other');
  const fanOut = await queuety.dispatch('fan_out');
  const undone = await dispatch('undone');
  const running = await dispatch('running');
  const workflow = await dispatch('workflow');
  await dispatch('unstorable');
  await queuety.send(workflow, 'taken', marked('event'), { id: marked('event id') });
  await queuety.send(workflow, 'untaken', marked('event'), { id: marked('other event id') });
  await dispatch('echo', LARGE);
  await dispatch('echo').unique(marked('kept'), { for: '1d' });
  await dispatch('echo')
    .onQueue('paused')
    .unique(marked('queue key'), { scope: 'queue', while: [], for: '1d' });
  await queuety.update(await dispatch('echo').delay('1h'), {
    payload: LARGE,
    progress: marked('progress'),
    log: marked('log'),
  });
  await dispatch('echo').debounce(marked('debounce'), '1h');
  await dispatch('echo').fairBy(marked('fair')).onQueue('paused');
  await dispatch('echo').after(workflow).expiresIn('1d');
  await dispatch('failing');
  await dispatch('bulky', marked('bulk'));
  await queuety.cancel(await dispatch('echo').delay('1h'));
  for (const _twice of [1, 2]) {
    await dispatch('retried').orderedBy(marked('order'));
    await dispatch('keyed', marked('rate'));
    await dispatch('echo').concurrencyGroup(MARKER, 1).rateLimit(1, '1h');
  }
  await queuety
    .chain([item('failing'), item('echo')])
    .withTags(MARKER)
    .dispatch();
  for (const name of ['echo', 'retried']) {
    await queuety
      .createBatch([item(name)])
      .withTags(MARKER)
      .onFailure('echo', { note: marked('callback') })
      .onFinish('echo', { note: marked('callback') })
      .dispatch();
  }
  await queuety.publish('signed_up', marked('published'), { id: marked('published id'), tags });
  await queuety.schedule('digest', {
    handler: 'echo',
    payload: marked('schedule'),
    every: '1h',
    tags,
    headers: { note: marked('headers') },
  });
  await queuety.runSchedule('digest');
  await insertIntoInbox(database);
  await queuety.pause('paused');

  queuety.work({ concurrency: 10 });
  await eventually(async () => {
    expect(await queuety.find(fanOut)).toMatchObject({ status: 'completed' });
    expect(await queuety.find(undone)).toMatchObject({ undo: 'failed' });
    expect(await queuety.find(running)).toMatchObject({ progress: marked('progress') });
    expect((await queuety.steps(workflow)).at(-1)).toMatchObject({ name: 'never' });
    expect(await queuety.count({ handler: 'from_sql', status: 'completed' })).toBe(1);
    expect(await queuety.count({ handler: 'alert', status: 'completed' })).toBe(5);
    expect(await queuety.count({ waitingFor: 'rate-limit' })).toBe(2);
    expect(await queuety.count({ status: 'processing' })).toBe(1);
  });
  // A group can be overridden only while a job uses it.
  await dispatch('holding').concurrencyGroup(MARKER, 1);
  queuety.register('holding', (_payload, { signal }) => new Promise((stop) => (signal.onabort = stop)));
  await eventually(() => queuety.setLimit({ group: MARKER }, 2));
  return { ...app, state, bystander, fanOut, undone };
}

export function insertIntoInbox({ query }: TestDatabase) {
  return query('INSERT INTO queuety_inbox (handler, payload, unique_key) VALUES (?, ?, ?)', [
    'from_sql',
    JSON.stringify({ tenant: MARKER }),
    marked('inbox key'),
  ]);
}
