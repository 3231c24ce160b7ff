import { Card } from '../components/layout.js';
import type { View } from '../data/api.js';
import { count, plural } from '../data/format.js';

export function JobStream({ stream }: Pick<View<'job'>, 'stream'>) {
  if (!stream) return null;
  const { total, chunks } = stream;
  const hasRetried = chunks.some(({ attempt }) => attempt > 1);
  const lines = chunks.map(
    ({ seq, attempt, preview }) => `${seq}${hasRetried ? ` · attempt ${attempt}` : ''}  ${preview}`,
  );
  return (
    <Card
      title="Stream"
      note={`${chunks.length < total ? `The last ${count(chunks.length)} of ` : ''}${plural(total, 'chunk')}`}
    >
      <pre tabIndex={0}>{lines.join('\n') || 'This process cannot decrypt the chunks.'}</pre>
    </Card>
  );
}
