import { Notice } from '../components/layout.js';
import { Badge, type Tone } from '../components/marks.js';
import type { View } from '../data/api.js';
import { capitalized } from '../data/format.js';

type Job = View<'job'>;
type Undo = NonNullable<Job['undo']>;

const TONES: Record<Undo, Tone> = { pending: 'pending', done: 'completed', failed: 'buried' };

export function UndoBadge({ undo }: { undo: Undo }) {
  return <Badge tone={TONES[undo]}>{capitalized(undo)}</Badge>;
}

export function FailedUndo({ job: { undo, steps } }: { job: Job }) {
  if (undo !== 'failed') return null;
  const step = steps.find((each) => each.undo === 'failed');
  return (
    <Notice tone="warning">
      {step ? `The undo of the step “${step.name}” has failed.` : 'Its undo has failed.'} Retry runs it again,
      and then the undos of the earlier steps.{' '}
      {step?.error && (
        <>
          <strong class="error">{step.error.name}</strong> {step.error.message}
        </>
      )}
    </Notice>
  );
}
