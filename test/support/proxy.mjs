import { once } from 'node:events';
import { connect, createServer } from 'node:net';

const LOOPBACK = '127.0.0.1';

const COM_QUERY = 3;

function packet(sequence, body) {
  const header = Buffer.of(0, 0, 0, sequence);
  header.writeUIntLE(body.length, 0, 3);
  return Buffer.concat([header, body]);
}

function errorPacket(errno, message) {
  return packet(
    1,
    Buffer.concat([Buffer.of(0xff, errno & 0xff, errno >> 8), Buffer.from(`#HY000${message}`)]),
  );
}

function editQuery(bytes, edit) {
  const isWholeQuery =
    bytes[3] === 0 && bytes[4] === COM_QUERY && bytes.readUIntLE(0, 3) === bytes.length - 4;
  return isWholeQuery ? packet(0, Buffer.from(edit(bytes.toString('latin1', 4)), 'latin1')) : bytes;
}

const PARSE = /P[^]{4}(queuety_\d+)\0([^\0]+)/g;
const BIND = /B[^]{4}\0(queuety_\d+)\0/g;

/** Gives the text of what one client sends. PostgreSQL gets a prepared statement's text once, and then only its name. */
function statementReader() {
  const prepared = new Map();
  return (bytes) => {
    const text = bytes.toString('latin1');
    for (const [, name, statement] of text.matchAll(PARSE)) prepared.set(name, statement);
    return text.replace(BIND, (_bind, name) => prepared.get(name));
  };
}

/**
 * A TCP proxy on loopback that fails on request, in the ways that a network does. `target` is a port, or a function
 * that returns the current port, or nothing to refuse connections. Only the current port gets what clients send.
 */
export async function startProxy(target) {
  const targetPort = typeof target === 'function' ? target : () => target;
  const sockets = new Set();
  /** While the link is stalled: what is waiting to cross it, in order. A close waits too. */
  let held;
  let isRefusing = false;
  let trap;
  const clients = { open: 0, most: 0 };
  let edit = (statement) => statement;
  let editReply = (bytes) => bytes;

  const cross = (action) => (held ? held.push(action) : action());

  function track(socket) {
    sockets.add(socket);
    // An error is followed by a close, which is passed on.
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  }

  function link(client) {
    const port = targetPort();
    const server = track(connect({ host: LOOPBACK, port, noDelay: true }));
    clients.most = Math.max(clients.most, ++clients.open);
    client.on('close', () => clients.open--);
    const textOf = statementReader();
    let sprung;
    const send = (original) => {
      if (sprung) return;
      // PostgreSQL lists no session until its login arrives, so a failover cannot end a session whose login is stalled.
      if (targetPort() !== port) return void server.destroy();
      const bytes = editQuery(original, edit);
      const text = textOf(bytes);
      if (trap?.pattern.test(text)) [sprung, trap] = [trap, undefined];
      server.write(bytes);
    };
    track(client).on('data', (bytes) => cross(() => send(bytes)));
    // A server carries out all that it was sent before it sees the end, and hangs up. A pooler hangs up at once,
    // so the end waits until the reply has begun.
    server.on('data', (bytes) => cross(() => (sprung ? server.end() : client.write(editReply(bytes)))));
    client.on('close', () => cross(() => server.end()));
    server.on('close', () => cross(() => (client.end(sprung?.falseReply), sprung?.resolve?.())));
  }

  const listener = createServer({ noDelay: true }, (client) =>
    isRefusing || !targetPort() ? client.resetAndDestroy() : link(client),
  );
  await once(listener.listen(0, LOOPBACK), 'listening');

  const cut = () => sockets.forEach((socket) => socket.destroy());
  return {
    port: listener.address().port,
    /** How many clients are connected now, and the most that ever were at once. */
    clients,
    /** Closes every open connection, at both ends. */
    cut,
    /** Nothing crosses until `resume`, on old connections or new, and neither end hears of a close. */
    stall: () => void (held ??= []),
    resume() {
      const waiting = held ?? [];
      held = undefined;
      for (const action of waiting) action();
    },
    /** Resets new connections until `accept`. Open ones go on. */
    refuse: () => void (isRefusing = true),
    accept: () => void (isRefusing = false),
    /**
     * Lets the next COMMIT reach the server, and closes its connection in place of the reply. Resolves when that
     * has happened. A lone plain dispatch commits with its INSERT: pass `/INSERT/` to catch that one.
     */
    dropNextCommitReply: (pattern = /\bCOMMIT\b/) => new Promise((resolve) => (trap = { pattern, resolve })),
    /** Lets the next packet that matches run to its end, and answers with this error, as a proxy that lost the reply does. */
    failNextReply: (pattern, errno, message) =>
      void (trap = { pattern, falseReply: errorPacket(errno, message) }),
    /** Passes the text of every short statement through `change`, to imitate another kind of server. */
    editStatements: (change) => void (edit = change),
    /** The same for the bytes that the server sends. */
    editReplies: (change) => void (editReply = change),
    async close() {
      cut();
      await new Promise((resolve) => listener.close(resolve));
    },
  };
}
