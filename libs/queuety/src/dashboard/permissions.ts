import type { ACTIONS } from './actions.js';

// The browser's code imports this file too, so it must import only types.

export const PERMISSIONS = ['view', 'payloads', 'retry', 'edit', 'cancel', 'delete', 'configure'] as const;

export type DashboardPermission = (typeof PERMISSIONS)[number];

/** An action that is missing here does not compile, and the server denies it. */
export const PERMISSION_OF_ACTION: Record<keyof typeof ACTIONS, DashboardPermission> = {
  retry: 'retry',
  'retry-buried': 'retry',
  reschedule: 'edit',
  send: 'edit',
  copy: 'edit',
  'run-schedule': 'edit',
  cancel: 'cancel',
  'cancel-all': 'cancel',
  'cancel-batch': 'cancel',
  delete: 'delete',
  'delete-all': 'delete',
  pause: 'configure',
  resume: 'configure',
  'pause-schedule': 'configure',
  'resume-schedule': 'configure',
  'set-limit': 'configure',
};
