/** How Queuety runs statements in a transaction of the app's. Statements must reach the server in the order of the calls. */
export interface TransactionAdapter {
  /** The same object for every adapter of one transaction. Dispatches take turns by it. */
  readonly client: object;
  /** False for a plain client or a pool. Undefined for a bare connection, where `identify` decides. */
  readonly isTransaction: boolean | undefined;
  /**
   * Gives the rows. `values` are for `$1`, `$2` and so on, and are empty on MySQL and MariaDB. It rejects with the
   * database driver's error, or with one that has that as its `cause`.
   */
  all(text: string, values: string[]): Promise<object[]>;
  /** Like `all`, and gives the number of rows that matched. */
  run(text: string, values: string[]): Promise<number>;
  /** For a client that refuses statements once its transaction has ended: whether this error is that refusal. */
  hasEnded?(error: unknown): boolean;
  /** For any other client: asks the server for a name of the open transaction, which is undefined if there is none. */
  identify?(): Promise<string | undefined>;
  /** @internal Where it is known, a client of the other engine is refused before a statement can abort its transaction. */
  readonly engine?: 'postgres' | 'mysql';
  /** @internal An object that the transactions of one pool share, and that outlives them. */
  readonly pool?: object;
  /** @internal The client sends a statement some time after the call, so that a later COMMIT can overtake it. */
  readonly isDeferred?: boolean;
  /** @internal Calls `listener` just before the app next sends a statement. Returns a function that calls that off. */
  beforeNextStatement?(listener: () => void): () => void;
  /** @internal Makes the transaction's end wait for `wait`, and fail with it. Returns a function that calls that off. */
  beforeEnd?(wait: (isCommit: boolean) => Promise<void>): () => void;
}
