import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { ActionName } from '../data/api.js';
import { mayDo } from '../data/permissions.js';
import { refresh } from '../data/use-view.js';
import { type Feedback, FeedbackContext } from '../shell/feedback.js';

interface ActionProps {
  /** What it asks of the server. It is hidden from a viewer who may not do that. */
  action: ActionName;
  label: string;
  /** What it acts on, for those who cannot see which row the button is in. */
  subject: string;
  /** Returns what to tell the viewer, or nothing if they have gone back. */
  run(feedback: Feedback): Promise<string | undefined>;
}

/** A viewer needs about this long to see that the button under the pointer is another one. */
const REACTION_MS = 1000;

const pointer = { x: -1, y: -1, movedAt: 0 };

for (const type of ['pointermove', 'pointerdown'] as const) {
  addEventListener(type, ({ screenX: x, screenY: y }) => {
    if (x !== pointer.x || y !== pointer.y) Object.assign(pointer, { x, y, movedAt: performance.now() });
  });
}

export function Action(props: ActionProps) {
  return mayDo(props.action) ? <ActionButton {...props} /> : null;
}

/** A button that acts once, and only if it was there when the viewer aimed at it. */
function ActionButton({ label, subject, run }: ActionProps) {
  const feedback = useContext(FeedbackContext);
  const [isBusy, setBusy] = useState(false);
  const button = useRef<HTMLButtonElement>(null);
  const shown = useRef({ place: '', since: 0 });
  const name = `${label} ${subject}`;

  function notePlace(): void {
    const { left, top } = button.current!.getBoundingClientRect();
    const place = `${name} ${Math.round(left + scrollX)} ${Math.round(top + scrollY)}`;
    if (place !== shown.current.place) shown.current = { place, since: performance.now() };
  }
  useLayoutEffect(notePlace);

  async function act({ detail: clicks }: MouseEvent): Promise<void> {
    if (isBusy || clicks > 1) return;
    const { since } = shown.current;
    if (clicks === 1 && pointer.movedAt < since && performance.now() - since < REACTION_MS)
      return feedback.tell('The page changed under the pointer, so nothing was done.');
    setBusy(true);
    try {
      const report = await run(feedback);
      if (report) feedback.tell(report);
    } catch (error) {
      feedback.tell((error as Error).message, true);
    }
    setBusy(false);
    refresh();
  }

  // Not `disabled`, which would drop the keyboard's focus.
  return (
    <button
      ref={button}
      class={label.split(' ', 1)[0]!.toLowerCase()}
      aria-label={name}
      aria-disabled={isBusy}
      onClick={act}
    >
      {label}
    </button>
  );
}
