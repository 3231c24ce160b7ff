import type { Channel, HandOvers } from '../driver.js';
import type { PostgresConnection } from './postgres-connector.js';
import type { PostgresServer } from './postgres-server.js';
import { quoteName } from './quoting.js';

/**
 * NOTIFY and LISTEN, on the connection that holds the workers' locks. Every listener costs the server a transaction for
 * each notification. So only a process with a watcher listens for jobs, and the others listen only for hand-overs.
 */
export class PostgresChannel implements Channel, HandOvers {
  onMessage: (message: string) => void = () => {};
  private readonly handOverChannel: string;
  private readonly subscribers = new Set<(name: string) => void>();
  private readonly watchers = new Set<object>();
  private connection: PostgresConnection | undefined;
  private listensForJobs = false;

  constructor(
    private readonly server: Pick<PostgresServer, 'pool' | 'presences'>,
    private readonly jobChannel: string,
  ) {
    this.handOverChannel = `${jobChannel}_turns`;
  }

  get isListening(): boolean {
    return this.listensForJobs && this.areHeard;
  }

  get areHeard(): boolean {
    return this.connection?.isOpen ?? false;
  }

  /** For a direct connection that stays out of the pool until `detach`. */
  async attach(connection: PostgresConnection): Promise<void> {
    if (connection === this.connection) return;
    // Each shard that shares the connection has a listener.
    connection.client.setMaxListeners(0).off('notification', this.hear).on('notification', this.hear);
    await connection.send([{ text: `LISTEN ${quoteName(this.handOverChannel)}`, values: [] }]);
    this.connection = connection;
    this.listensForJobs = false;
  }

  async detach(): Promise<void> {
    const { connection } = this;
    this.connection = undefined;
    connection?.client.off('notification', this.hear);
    const channels = [this.jobChannel, this.handOverChannel];
    if (connection?.isOpen)
      await connection.send(
        channels.map((channel) => ({ text: `UNLISTEN ${quoteName(channel)}`, values: [] })),
      );
  }

  send(message: string): Promise<void> {
    return this.notify(this.jobChannel, message);
  }

  announce(name: string): Promise<void> {
    return this.notify(this.handOverChannel, name);
  }

  subscribe(onHandOver: (name: string) => void): () => void {
    this.subscribers.add(onHandOver);
    return () => this.subscribers.delete(onHandOver);
  }

  async setWatching(watcher: object, isWatching: boolean): Promise<void> {
    if (isWatching) this.watchers.add(watcher);
    else this.watchers.delete(watcher);
    const isWanted = this.watchers.size > 0;
    if (!this.areHeard || isWanted === this.listensForJobs) return;
    this.listensForJobs = isWanted;
    const text = `${isWanted ? 'LISTEN' : 'UNLISTEN'} ${quoteName(this.jobChannel)}`;
    const send = async () => this.connection?.send([{ text, values: [] }]);
    await this.server.presences.exclusively(send).catch((error: unknown) => {
      this.listensForJobs = false;
      throw error;
    });
  }

  private readonly hear = ({ channel, payload = '' }: { channel: string; payload?: string }): void => {
    if (channel === this.jobChannel) this.onMessage(payload);
    if (channel === this.handOverChannel) for (const subscriber of this.subscribers) subscriber(payload);
  };

  private async notify(channel: string, message: string): Promise<void> {
    await this.server.pool.use((connection) =>
      connection.send([{ text: 'SELECT pg_notify($1, $2)', values: [channel, message] }]),
    );
  }
}
