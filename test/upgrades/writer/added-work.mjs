// The work that needs 0.2.0 or later. Its handlers are in shop-additions.mjs.
import { items } from './first-work.mjs';

export const ADDED_QUEUES = ['workflows', 'keys', 'budgets', 'orders', 'sizes', 'limits'];

export async function storeAddedWork(queuety, ChainWatcher) {
  const flush = () => queuety.flush({ queues: ADDED_QUEUES });

  await queuety.dispatch('sleeper', 'sleeper').withMetadata({ tenant: 7 });
  const approval = await queuety.dispatch('approval', 'approval');
  await queuety.send(approval, 'first', 1);
  await queuety.send(approval, 'third', new Date(3));
  await queuety.dispatch('impatient', 'impatient');
  await queuety.dispatch('parent', 'parent');
  await queuety.dispatch('three steps', 'fails');
  await queuety.dispatch('refunder', 'refunder');
  await queuety.dispatch('logger', 'logger');
  await queuety.dispatch('validated', { label: 'validated' });

  // 0.2.0 frees an overlap key at each wait, so both of these get under way, and a child may share its parent's key.
  await queuety.batch(items('exclusive', 'exclusive 1', 'exclusive 2'));
  await queuety.dispatch('exclusive parent', 'exclusive parent');
  await queuety.dispatch('debounced', 'replaced').debounce('replaced', '1ms');
  await queuety.dispatch('debounced', 'not replaced').debounce('not replaced', '1ms');
  await queuety.dispatch('debounced', 'overtaken').debounce('overtaken', '1ms');

  const [link1, link2, link3] = items('costly', 'costly 1', 'costly 2', 'costly 3');
  await queuety
    .chain([link1, { ...link2, delay: '2h' }, link3])
    .maxCostUnits(25)
    .dispatch();

  // Beside fair jobs, 0.2.0 leaves the link that would overspend pending for ever.
  await queuety.batch(items('neighbour', ...Array.from({ length: 12 }, (_, at) => `${at % 3} neighbour`)));
  await queuety
    .chain(items('link', 'link that fits', 'link that fits too', 'link that is stuck'))
    .maxCostUnits(25)
    .catch(ChainWatcher)
    .dispatch();
  await queuety.flush({ queues: ['links'], concurrency: 1 });

  await queuety.dispatch('ordered', 'order 1').delay('2h');
  await queuety.batch(items('ordered', 'order 2', 'order 3'));
  await queuety.dispatch('collector', 'collector');
  await queuety.dispatch('filler', 5_000_000);
  await queuety.dispatch('measurer', 'é'.repeat(70_000)).delay('2h');
  await queuety.dispatch('throttler', 'throttler 1');
  await flush();

  await queuety.dispatch('debounced', 'replacement').debounce('replaced', '1h');
  await queuety.dispatch('debounced', 'overtaker').debounce('overtaken', '1ms');
  await queuety.dispatch('throttler', 'throttler 2');
  await queuety.setLimit({ rate: 'overridden rate' }, 1);
  await queuety.setLimit({ group: 'exports' }, 0);
  await queuety.batch([
    ...items('overridden rate', 'overridden 1', 'overridden 2'),
    ...items('overridden group', 'export'),
  ]);
  await queuety.schedule('resting', { handler: 'child', every: '1h', payload: 'rested' });
  await queuety.pauseSchedule('resting');
  await flush();

  await queuety.batch(items('fair', 'big 1', 'big 2', 'big 3', 'small 1'));
  await queuety.dispatch('perishable', 'fresh');
  await queuety.dispatch('perishable', 'stale').expiresIn('30s');

  // These are for the worker that is killed. The recount of 0.2.0 resets a job's budget, so those are spent last.
  await queuety.dispatch('three steps', 'hangs');
  await queuety.dispatch('spender', 'spender').costUnits(10).maxCostUnits(25);
  await queuety.dispatch('family', 'family').maxCostUnits(25);
}

/** `api` has no handlers, so a worker has yet to work out the keys, deadlines and defaults of these jobs. */
export async function storeUnresolvedWork(api) {
  await api.batch([...items('fair', 'remote 1', 'remote 2'), ...items('ordered', 'order 4')]);
  await api.dispatch('perishable', 'remote and perishable');
  await api.dispatch('validated', { label: 'remote' });
}
