import { printable } from '../../core/printable.js';
import { counted, numeral, quoted, table } from '../common/format.js';

export const COPIED_TYPES = ['waiting', 'prioritized', 'delayed', 'failed'] as const;
export type CopiedType = (typeof COPIED_TYPES)[number];

// A report must not grow with the queue.
const IDS_PER_REASON = 10;
const MOST_REASONS = 50;
const OTHER_REASONS = 'There are more reasons than this report can list.';

/** The jobs or schedulers that were left out for one reason, with the first of their ids. */
interface LeftOut {
  kind: 'job' | 'scheduler';
  reason: string;
  count: number;
  ids: string[];
}

/** What the import has done with one queue. */
export class QueueReport {
  paused = false;
  readonly copied = { waiting: 0, prioritized: 0, delayed: 0, failed: 0, schedulers: 0 };
  /** The jobs and schedulers that an earlier run has copied, or that the app has made itself. */
  alreadyCopied = 0;
  readonly leftOut: LeftOut[] = [];
  /** Jobs came or went during the import, which reads by position and so may have missed some. */
  hasChanged = false;
  readonly warnings: string[] = [];

  constructor(readonly queue: string) {}

  get copiedJobs(): number {
    return COPIED_TYPES.reduce((sum, type) => sum + this.copied[type], 0);
  }

  get isComplete(): boolean {
    return this.leftOut.length === 0 && !this.hasChanged;
  }

  leaveOut(kind: LeftOut['kind'], id: string, reason: string): void {
    const known = this.leftOut.find((each) => each.kind === kind && each.reason === reason);
    if (known) {
      known.count++;
      if (known.ids.length < IDS_PER_REASON) known.ids.push(id);
    } else if (this.leftOut.length >= MOST_REASONS && reason !== OTHER_REASONS)
      this.leaveOut(kind, id, OTHER_REASONS);
    else this.leftOut.push({ kind, reason, count: 1, ids: [id] });
  }
}

function remarksOn({ queue, paused, leftOut, hasChanged, warnings }: QueueReport): string[] {
  const name = quoted(queue);
  const omissions = leftOut.map(({ kind, reason, count, ids }) => {
    const more = count > ids.length ? ` and ${numeral(count - ids.length)} more` : '';
    return `Left out ${counted(count, kind)} of ${name} (${ids.map(printable).join(', ')}${more}): ${printable(reason)}`;
  });
  return [
    ...(paused ? [`${name} is paused in Redis, and so it is here. "queuety resume" starts it.`] : []),
    ...omissions,
    ...(hasChanged
      ? [`${name} changed while it was read. Stop its workers and producers, and run this command again.`]
      : []),
    ...warnings.map((warning) => `warning: ${name}: ${warning}`),
  ];
}

export function describeImport(reports: readonly QueueReport[]): string {
  const counts = table(reports, {
    queue: ({ queue }) => queue,
    ...Object.fromEntries(
      [...COPIED_TYPES, 'schedulers' as const].map((type) => [
        type,
        ({ copied }: QueueReport) => copied[type],
      ]),
    ),
    'already copied': ({ alreadyCopied }) => alreadyCopied,
    'left out': ({ leftOut }) => leftOut.reduce((sum, { count }) => sum + count, 0),
  });
  const remarks = reports.flatMap(remarksOn);
  return remarks.length > 0 ? `${counts}\n\n${remarks.join('\n')}` : counts;
}
