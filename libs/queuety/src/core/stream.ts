/** One value that a job has given to `context.emit`. */
export interface StreamChunk<Data = unknown> {
  /** Counts the job's chunks from 1, without gaps. */
  seq: number;
  /** Rises when work is retried, which then emits its chunks anew. It never falls. */
  attempt: number;
  data: Data;
}

export interface StreamOptions {
  /** The `seq` of the last chunk that the reader has. It may be text, as the `Last-Event-ID` header is. */
  after?: number | string | null;
}
