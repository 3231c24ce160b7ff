import { type Check, oneOf, refuse } from './checks.js';

export enum Priority {
  Low = 0,
  Normal = 1,
  High = 2,
  Urgent = 3,
}

export const checkPriority: Check<Priority> = (value, label) =>
  typeof value === 'number' && value in Priority
    ? value
    : refuse(label, 'Priority.Low (0), Normal (1), High (2) or Urgent (3)', value);

const NAMES = ['low', 'normal', 'high', 'urgent'];

/** For a priority that is written as its number or its name. */
export const checkPriorityText: Check<Priority> = (text, label) =>
  checkPriority(
    /^\s*\d+\s*$/.test(text as string) ? Number(text) : NAMES.indexOf(oneOf(NAMES)(text, label)),
    label,
  );
