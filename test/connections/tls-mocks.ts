import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { onTestFinished } from 'vitest';

/** How far a client trusted the server: it sent no credentials, or it sent them in one of three ways. */
export type Login = 'none' | 'plain' | 'tls' | 'tls with a certificate';

type Dialogue = (socket: Socket, encrypt: () => Socket) => Promise<Socket>;

async function read(socket: Socket, bytes: number): Promise<Buffer> {
  for (; ; await once(socket, 'readable')) {
    const chunk = socket.read(bytes);
    if (chunk) return chunk;
  }
}

const POSTGRES_SSL_REQUEST = 80877103;

/** Asks for the password in clear text, as a server that wants to steal it would. */
const postgres: Dialogue = async (socket, encrypt) => {
  let header = await read(socket, 8);
  if (header.readInt32BE(4) === POSTGRES_SSL_REQUEST) {
    socket.write('S');
    socket = encrypt();
    header = await read(socket, 8);
  }
  await read(socket, header.readInt32BE(0) - 8);
  socket.write(Buffer.from([0x52, 0, 0, 0, 8, 0, 0, 0, 3]));
  await read(socket, 1);
  return socket;
};

const MYSQL_SSL = 0x800;

const mysql: Dialogue = async (socket, encrypt) => {
  // The protocol, version, connection id, salt, capabilities (4.1, TLS, secure login), character set, and more salt.
  const greeting = Buffer.from(
    `\n8.0.0\0\x01\0\0\x0012345678\0\0\x8a\x2d${'\0'.repeat(15)}123456789012\0`,
    'latin1',
  );
  socket.write(Buffer.concat([Buffer.from([greeting.length, 0, 0, 0]), greeting]));
  if ((await read(socket, 36)).readInt32LE(4) & MYSQL_SSL) await read((socket = encrypt()), 1);
  return socket;
};

/** A server on loopback that offers TLS, and hangs up once it has the client's credentials. */
export async function startLoginServer(type: 'postgres' | 'mysql', identity: { cert: string; key: string }) {
  let login: Login = 'none';
  const server = createServer(async (raw) => {
    raw.on('error', () => {});
    const encrypt = () =>
      new TLSSocket(raw, { isServer: true, requestCert: true, ...identity }).on('error', () => {});
    try {
      const socket = await { postgres, mysql }[type](raw, encrypt);
      if (socket instanceof TLSSocket)
        login = socket.getPeerCertificate().subject ? 'tls with a certificate' : 'tls';
      else login = 'plain';
    } catch {
      // The client has refused the certificate.
    }
    raw.destroy();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return {
    port: server.address().port,
    /** Every connection fails in the end, so this gives what the server has seen, and the client's error. */
    async loginOf(connect: () => Promise<unknown>) {
      login = 'none';
      const error = await connect().catch((thrown) => thrown);
      return { login: login as Login, error };
    },
  };
}
