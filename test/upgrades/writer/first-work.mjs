// The work that every release since 0.1.0 can store. Its handlers are in shop.mjs.

export const items = (handler, ...payloads) => payloads.map((payload) => ({ handler, payload }));

export async function storeFirstWork(queuety, ChainWatcher) {
  const plain = (payload) => queuety.dispatch('plain', payload);
  await queuety.dispatch('unpublished', 'guessed');
  await plain({ at: new Date(5), big: 2n ** 70n, bytes: Buffer.from('é'), tags: new Set(['日本']) });
  await plain('fails, and waits for a retry');
  await plain('fails, and is buried').maxAttempts(1);
  await queuety.cancel(await plain('cancelled'));
  const delayed = await plain('delayed').delay('2h');
  await plain('after the delayed one').after(delayed);
  await plain('unique').unique('key').delay('2h');
  await plain('debounced').debounce('key', '2h');
  await queuety.batch([
    ...items('rated', 'rated 1', 'rated 2', 'rated 3'),
    ...items('counted', 'counted 1', 'counted 2', 'counted 3'),
    ...items('keyed', 'a 1', 'a 2'),
  ]);
  await queuety.dispatch('throttled', 'fails, and trips the throttle').maxAttempts(1);
  await queuety.pause('paused');
  await plain('paused').onQueue('paused');
  await queuety.rateLimiter().register('report', 100, '1h');
  await queuety.schedule('digest', { handler: 'plain', every: '3h', payload: 'tick' });
  const [link1, link2, link3] = items('plain', 'link 1', 'link 2', 'link 3');
  await queuety
    .chain([link1, { ...link2, delay: '2h' }, link3])
    .catch(ChainWatcher)
    .dispatch();
  const [member1, member2] = items('plain', 'member 1', 'member 2');
  await queuety
    .createBatch([member1, { ...member2, delay: '2h' }])
    .onSuccess('report')
    .dispatch();
  await queuety.flush();

  // These are for the worker that is killed.
  await queuety.dispatch('throttled', 'throttled');
  await queuety.batch([...items('grouped', 'hangs in a group', 'behind it'), ...items('plain', 'hangs')]);
}
