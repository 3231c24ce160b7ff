import { expect, it } from 'vitest';
import { columnsWithMarker, MARKER } from '../privacy/dump.js';
import { newDatabase, shardsBeside } from '../shards/support.js';
import { boot, handler } from '../support/app.js';
import { onEveryEngine, onEveryServer } from '../support/engines.js';
import { allJobs, appDataSource, openTransaction } from '../support/jobs.js';
import { keyed, NEW, OLD } from './support.js';

const providers = [
  handler('echo', (payload) => payload),
  handler('parent', (payload, context) => context.child('child', { handler: 'echo', payload })),
];

const dispatchMarked = (queuety, name: string) =>
  queuety.dispatch(name, MARKER).withTags(MARKER).withMetadata(MARKER).unique(MARKER).orderedBy(MARKER);

onEveryEngine('encryption with shards', (database) => {
  it('hides the data of every shard, and each shard is rotated and erased on its own', async () => {
    const far = await newDatabase('sqlite');
    const shards = { ...(await shardsBeside(database, 'near')), far: { database: far.url } };
    const names = ['default', 'near', 'far'];
    const bootWith = async (...keys: string[]) =>
      (await boot(database, { providers, shards, ...keyed(...keys) })).queuety;

    const first = await bootWith(OLD);
    for (const name of names) await dispatchMarked(first.shard(name), 'parent');
    await first.flush();
    for (const each of [database, far]) expect(await columnsWithMarker(each)).toEqual([]);

    const rotating = await bootWith(NEW, OLD);
    expect(await rotating.rekey()).toMatchObject({ isDone: true });
    const early = await bootWith(NEW);
    expect((await allJobs(early))[0].payload).toBe(MARKER);
    for (const name of ['near', 'far']) {
      expect((await allJobs(early.shard(name)))[0].payload).toContain(
        'a key that this process does not have',
      );
      expect(await rotating.shard(name).rekey()).toMatchObject({ unreadable: 0, isDone: true });
    }

    const queuety = await bootWith(NEW);
    for (const name of names) {
      const shard = queuety.shard(name);
      expect(await allJobs(shard, { tag: MARKER })).toMatchObject([{ result: MARKER }, { result: MARKER }]);
      expect(await shard.erase({ tag: MARKER })).toBe(2);
    }
  });
});

onEveryServer("encryption in the app's transaction", (database) => {
  it('hides the jobs and events that are committed, and stores none that are rolled back', async () => {
    const Waits = handler('waits', async (_payload, context) => (await context.waitFor('go')).data);
    const { queuety } = await boot(database, { providers: [...providers, Waits], ...keyed(OLD) });
    const dataSource = await appDataSource(database);
    const large = MARKER.repeat(5000);
    const item = { handler: 'echo', payload: MARKER };
    for (const end of ['rollback', 'commit'] as const) {
      const transaction = await openTransaction(dataSource);
      const { manager } = transaction;
      const id = await dispatchMarked(queuety, 'waits').inTransaction(manager);
      await queuety.send(id, 'go', MARKER, { id: MARKER, manager });
      await queuety.batch([{ handler: 'echo', payload: large, tags: [MARKER] }], { manager });
      await queuety.chain([item, item]).withTags(MARKER).inTransaction(manager).dispatch();
      await queuety
        .createBatch([item])
        .withTags(MARKER)
        .onFinish('echo', { note: MARKER })
        .inTransaction(manager)
        .dispatch();
      await transaction[end]();
    }
    expect(await columnsWithMarker(database)).toEqual([]);
    const [first] = await allJobs(queuety);
    expect(await dispatchMarked(queuety, 'waits')).toBe(first.id);

    await queuety.flush();
    const results = (await allJobs(queuety, { tag: MARKER })).map(({ result }) => result);
    expect(results).toMatchObject([MARKER, large, MARKER, MARKER, MARKER, { note: MARKER }]);
    expect(await columnsWithMarker(database)).toEqual([]);
    expect(await queuety.erase({ tag: MARKER })).toBe(6);
  });
});
