import type { Socket } from 'node:net';
import type { PoolConnection } from 'mysql2';
import type { QueryRunner } from 'typeorm';
import type { DatabaseException } from '../../core/exceptions.js';
import { Connection, REPLY_TIMEOUT_MS } from '../server/connection.js';
import { type MysqlReply, send } from './mysql-connection.js';

/** The parts of a pooled mysql2 connection that its typings leave out. */
interface Inner {
  stream: Socket;
  _handshakePacket?: { serverVersion: string };
  _realEnd(callback: () => void): void;
}

export class OwnConnection extends Connection {
  /** The version with which the server introduced itself. */
  readonly greeting: string;

  constructor(
    private readonly runner: QueryRunner,
    private readonly raw: PoolConnection,
    translate: (error: unknown) => DatabaseException,
  ) {
    const { stream, _handshakePacket } = raw as unknown as Inner;
    super(stream, translate);
    this.greeting = _handshakePacket?.serverVersion ?? '';
  }

  /** The id that the server, or a proxy before it, announced for this connection. It has 32 bits. */
  get announcedId(): number {
    return this.raw.threadId;
  }

  send(statements: string[]): Promise<MysqlReply[]> {
    return this.watch(send(this.raw, statements));
  }

  /** For a statement that may take minutes. Only TCP's keep-alive ends the wait for a server that is gone. */
  async sendSlow(statement: string): Promise<void> {
    await send(this.raw, [statement]).catch((error: unknown) => Promise.reject(this.translate(error)));
  }

  find(entity: string): Promise<object[]> {
    return this.watch(this.runner.manager.find(entity));
  }

  end(): void {
    this.socket.setTimeout(REPLY_TIMEOUT_MS, () => this.destroy());
    (this.raw as unknown as Inner)._realEnd(() => {});
  }

  override destroy(): void {
    this.raw.destroy();
    // The driver only half-closes, which never finishes on a stalled link.
    super.destroy();
  }
}
