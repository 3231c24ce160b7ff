/** What a schema, or a handler's pipes, gave. */
export interface KeptValue {
  /** Absent if the value is the same as the input, or cannot be stored. */
  text?: string;
  /** `plain` and `unchanged` values come back whole. Storage turns `instances` of classes into plain data. */
  form: 'unchanged' | 'plain' | 'instances' | 'unstorable';
  className?: string;
  isAsync?: boolean;
}

/** What a job's first run made of its payload. Later runs get the same values. */
export interface FirstPayload {
  /** Of the stored payload. Debounce can replace that, and the kept values then no longer count. */
  digest: string;
  schema?: KeptValue;
  pipes?: KeptValue;
}
