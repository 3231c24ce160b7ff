import { type ComponentChildren, createContext } from 'preact';
import { useState } from 'preact/hooks';
import { type Answer, Dialog, type OpenQuestion, type Question } from './dialog.js';

export interface Feedback {
  ask(question: Question): Promise<Answer>;
  tell(message: string, isFailure?: boolean): void;
}

const TOAST_MS = 6000;

export const FeedbackContext = createContext<Feedback>(undefined!);

export function FeedbackProvider({ children }: { children: ComponentChildren }) {
  const [question, setQuestion] = useState<OpenQuestion | null>(null);
  const [toast, setToast] = useState<{ message: string; isFailure?: boolean } | null>(null);
  const [feedback] = useState<Feedback>({
    ask: (asked) =>
      new Promise<Answer>((answer) => setQuestion({ ...asked, answer })).finally(() => setQuestion(null)),
    tell(message, isFailure) {
      const told = { message, isFailure };
      setToast(told);
      // A failure stays until it is dismissed. A timer removes its own message only, never a later message.
      if (!isFailure) setTimeout(() => setToast((shown) => (shown === told ? null : shown)), TOAST_MS);
    },
  });

  return (
    <FeedbackContext.Provider value={feedback}>
      {children}
      {question && <Dialog key={question.title} {...question} />}
      <div aria-live="polite">
        {toast && (
          <div class={toast.isFailure ? 'toast failure' : 'toast'}>
            <span>{toast.message}</span>
            <button aria-label="Dismiss" onClick={() => setToast(null)}>
              ×
            </button>
          </div>
        )}
      </div>
    </FeedbackContext.Provider>
  );
}
