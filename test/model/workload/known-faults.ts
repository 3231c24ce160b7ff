import { orderKeyOf } from './catalog.js';
import type { Place } from './generator.js';
import type { Spec } from './spec.js';

/** The one place that keeps the generator from combinations that are known to go wrong. Remove each with its fix. */
export function avoidKnownFaults(spec: Spec, place: Place, dispatcherHasHandlers: boolean) {
  // A dispatcher that lacks the handler cannot know the order key in its config, and jobs may then run out of order.
  // docs/turns.md says to give the key at the dispatch.
  if (spec.handler === 'ordered' && !dispatcherHasHandlers && place !== 'schedule')
    spec.options.orderedBy = orderKeyOf(spec);
}
