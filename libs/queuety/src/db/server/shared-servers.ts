import { isDeepStrictEqual } from 'node:util';
import type { ServerOptions } from './server-options.js';

interface Server {
  close(): Promise<void>;
}

/** One driver's use of a server's connections. They are closed when the last driver has left. */
export interface Share<S> {
  server: S;
  leave(): Promise<void>;
}

interface Entry {
  address: unknown;
  opening: Promise<Server>;
  users: number;
}

/** Gives the shards of one app the same connections, if they reach the same database with the same account and options. */
export class SharedServers {
  private readonly entries = new Set<Entry>();

  async join<S extends Server>(
    engine: string,
    { driver, tls }: ServerOptions,
    open: () => Promise<S>,
  ): Promise<Share<S>> {
    const address = [engine, driver, tls.options.ssl, tls.parameters];
    const known = [...this.entries].find((each) => isDeepStrictEqual(each.address, address));
    const entry = known ?? { address, opening: open(), users: 0 };
    this.entries.add(entry);
    entry.users++;
    const server = (await entry.opening.catch((error: unknown) => {
      this.entries.delete(entry);
      throw error;
    })) as S;
    let hasLeft = false;
    const leave = async (): Promise<void> => {
      if (hasLeft) return;
      hasLeft = true;
      if (--entry.users > 0) return;
      this.entries.delete(entry);
      await server.close();
    };
    return { server, leave };
  }
}
