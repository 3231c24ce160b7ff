import { type ComponentChildren, createContext } from 'preact';
import { useState } from 'preact/hooks';
import { type Answer, Dialog, type OpenQuestion, type Question } from './dialog.js';

export interface Feedback {
  ask(question: Question): Promise<Answer>;
  tell(message: string, isFailure?: boolean): void;
}

interface Toast {
  message: string;
  isFailure?: boolean;
}

const TOAST_MS = 6000;

export const FeedbackContext = createContext<Feedback>(undefined!);

/** Slow actions can overlap. So a question waits for the open dialog to close, and no other message replaces a failure. */
export function FeedbackProvider({ children }: { children: ComponentChildren }) {
  const [[question], setQuestions] = useState<OpenQuestion[]>([]);
  const [toasts, setToasts] = useState<Toast[]>([]);
  const dismiss = (toast: Toast): void => setToasts((shown) => shown.filter((each) => each !== toast));
  const [feedback] = useState<Feedback>({
    ask: (asked) =>
      new Promise<Answer>((answer) => setQuestions((open) => [...open, { ...asked, answer }])).finally(() =>
        setQuestions((open) => open.slice(1)),
      ),
    tell(message, isFailure) {
      const toast = { message, isFailure };
      setToasts((shown) => [...shown.filter((each) => each.isFailure && each.message !== message), toast]);
      if (!isFailure) setTimeout(() => dismiss(toast), TOAST_MS);
    },
  });

  return (
    <FeedbackContext.Provider value={feedback}>
      {children}
      {question && <Dialog key={question} {...question} />}
      <div class="toasts" aria-live="polite">
        {toasts.map((toast) => (
          <div key={toast} class={toast.isFailure ? 'toast failure' : 'toast'}>
            <span>{toast.message}</span>
            <button aria-label="Dismiss" onClick={() => dismiss(toast)}>
              ×
            </button>
          </div>
        ))}
      </div>
    </FeedbackContext.Provider>
  );
}
