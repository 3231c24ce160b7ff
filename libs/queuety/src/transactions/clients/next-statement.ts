type Method = (...args: unknown[]) => unknown;

const watches = new WeakMap<object, { listeners: Set<() => void>; restore(): void }>();
let isOwnStatement = false;

/** For Queuety's own statements, which must not set off the listeners. */
export function unwatched<T>(send: () => T): T {
  isOwnStatement = true;
  try {
    return send();
  } finally {
    isOwnStatement = false;
  }
}

/**
 * Calls `listener` just before the app next calls one of these methods of a connection. The methods are wrapped only
 * until every listener has used the function that this returns, and the app's call is neither delayed nor changed.
 */
export function beforeNextCall(connection: object, names: string[], listener: () => void): () => void {
  const watch = watches.get(connection) ?? wrap(connection as Record<string, Method>, names);
  watch.listeners.add(listener);
  return () => {
    if (watch.listeners.delete(listener) && watch.listeners.size === 0) watch.restore();
  };
}

function wrap(
  connection: Record<string, Method>,
  names: string[],
): { listeners: Set<() => void>; restore(): void } {
  const listeners = new Set<() => void>();
  const undos = names.map((name) => {
    const [original, isOwn] = [connection[name]!, Object.hasOwn(connection, name)];
    const wrapper: Method = (...args) => {
      if (!isOwnStatement) for (const listener of listeners) listener();
      return original.apply(connection, args);
    };
    connection[name] = wrapper;
    return () => {
      if (connection[name] !== wrapper) return;
      if (isOwn) connection[name] = original;
      else delete connection[name];
    };
  });
  const restore = (): void => {
    watches.delete(connection);
    for (const undo of undos) undo();
  };
  watches.set(connection, { listeners, restore });
  return { listeners, restore };
}
