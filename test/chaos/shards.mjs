// With `--shards`, the workers also serve a neighbour: a second shard, with a steady stream of plain jobs.
//
// With `schemas`, the default shard is under test, and the neighbour is a schema beside it, with the same connections
// and faults. With `servers`, the neighbour is the default shard, on a server that crashes at times of its own.

export const NEIGHBOUR_SCHEMA = 'neighbour';

/** `url` is the address of the database under test, and `otherUrl` that of the neighbour's own server. */
export function shardsOf({ CHAOS_SHARDS: layout, CHAOS_OTHER_URL: otherUrl, QUEUETY_DATABASE_URL: url }) {
  if (layout === 'servers')
    return {
      underTest: 'main',
      neighbour: 'default',
      options: { database: otherUrl, shards: { main: { database: url } } },
    };
  const shards = layout ? { neighbour: { schema: NEIGHBOUR_SCHEMA } } : undefined;
  return { underTest: 'default', neighbour: 'neighbour', options: { database: url, shards } };
}
