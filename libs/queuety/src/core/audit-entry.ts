/** What an action was about. It has ids, counts and names from the code, and never user data. */
export interface AuditDetails {
  /** The job, or for `cancel-batch` the batch. */
  id?: number;
  /** The job that the action has made. */
  newId?: number;
  /** How many jobs it has changed. */
  count?: number;
  queue?: string;
  handler?: string;
  schedule?: string;
  event?: string;
  status?: string;
  undo?: string;
  batchId?: number;
  jobGroup?: number;
  parentId?: number;
  workerId?: number;
  delay?: string;
  olderThan?: string;
  priority?: string;
  /** Only for a limit that a handler's config or the module declares. */
  limit?: string;
  /** `none` means that the code's own number holds again. */
  max?: string;
  force?: boolean;
  /** The names of the other inputs, such as `tag` or `payload`. Their values are not recorded. */
  withheld?: string[];
}

export interface AuditEntry {
  id: number;
  at: Date;
  /** The name from `authorize`, or the operating system's user. `null` for a dashboard in an app without `authorize`. */
  who: string | null;
  source: 'dashboard' | 'cli';
  /** The name of the command, or of the dashboard's action. */
  action: string;
  /** It stays `started` while the action runs, and if its process dies. A `failed` change of many jobs may have changed some. */
  outcome: 'started' | 'done' | 'failed';
  details: AuditDetails;
}

export interface AuditOptions {
  /** The `nextCursor` of the page before. */
  cursor?: string | null;
  /** Up to 1,000. The default is 50. */
  limit?: number;
}

export interface AuditPage {
  /** Newest first. */
  items: AuditEntry[];
  /** Pass it as `cursor` for the next page; `null` on the last one. */
  nextCursor: string | null;
}

export const AUDIT_KEPT_DAYS = 365;
