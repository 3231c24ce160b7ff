import { didYouMean } from './checks.js';
import { InvalidInputException } from './exceptions.js';
import { printable } from './printable.js';

/** The name of the queue that every app has, in the module's own `database`. */
export const DEFAULT_SHARD = 'default';

const MOST_LISTED = 10;

export function unknownShard(name: string, known: readonly string[]): InvalidInputException {
  const listed = known.length <= MOST_LISTED ? ` The shards are ${printable(known.join(', '))}.` : '';
  const advice = known.length > 1 ? didYouMean(name, known) || listed : ' The module has no shards option.';
  return new InvalidInputException(`There is no shard "${printable(name)}".${advice}`);
}
