import { expect, it } from 'vitest';
import { modelLosses } from './losses.mjs';

const frozen = (pid, from, at, heldWriteLock = false) => ({ effect: 'silent', pid, from, at, heldWriteLock });
const mayLoseAt = (at, ...faults) => modelLosses(faults, { hasLocks: true })(1, at, at) !== undefined;

it('excuses a loss that was due when all writes stopped, until they go on', () => {
  const pastStaleTimeout = frozen(1, 0, 13_000);
  expect(mayLoseAt(24_100, pastStaleTimeout, frozen(2, 12_000, 24_000, true))).toBe(true);
  expect(mayLoseAt(24_100, pastStaleTimeout, { effect: 'outage', from: 12_000, at: 24_000 })).toBe(true);
  expect(mayLoseAt(28_000, pastStaleTimeout, frozen(2, 12_000, 24_000, true))).toBe(false);
  expect(mayLoseAt(24_100, pastStaleTimeout, frozen(2, 12_000, 24_000))).toBe(false);
});

it('does not excuse a loss that was not yet due when all writes stopped', () => {
  expect(mayLoseAt(24_100, frozen(1, 0, 3000), frozen(2, 2000, 24_000, true))).toBe(false);
  expect(mayLoseAt(24_100, frozen(1, 0, 13_000), frozen(2, 2000, 24_000, true))).toBe(false);
});
