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
}
